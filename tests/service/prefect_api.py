"""The requests that Prefect's UI makes of its server."""

from tests.services import until


class PrefectApi:
    def __init__(self, client):
        self.client = client

    def post(self, path, **body):
        return self.client.post(path, json=body).raise_for_status().json()

    def deployment(self, name):
        path = f"/deployments/name/{name if '/' in name else f'{name}/{name}'}"
        return self.client.get(path).raise_for_status().json()

    def start(self, name, /, **parameters):
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.post(path, parameters=parameters, state={"type": "SCHEDULED"})["id"]

    def cancel(self, flow_run):
        self.post(f"/flow_runs/{flow_run}/set_state", state={"type": "CANCELLING"})

    def retry(self, flow_run):
        state = {"type": "SCHEDULED", "name": "AwaitingRetry"}
        self.post(f"/flow_runs/{flow_run}/set_state", state=state)

    def state(self, flow_run):
        return self.client.get(f"/flow_runs/{flow_run}").json()["state"]

    def ended(self, flow_run, seconds=400):
        final = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        return until(lambda: (found := self.state(flow_run))["type"] in final and found, seconds)

    def flow_runs(self, name):
        own = {"id": {"any_": [self.deployment(name)["id"]]}}
        return self.post("/flow_runs/filter", deployments=own)

    def artifacts(self, flow_run):
        return self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [flow_run]}})

    def log(self, flow_run):
        own, lines = {"flow_run_id": {"any_": [flow_run]}}, []
        while page := self.post("/logs/filter", logs=own, offset=len(lines)):
            lines += [line["message"] for line in page]
        return "\n".join(lines)
