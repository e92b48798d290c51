"""MinIO or any other S3 store: as the home of artifacts, and as a source of images."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import urllib3
from minio import Minio, S3Error
from minio.error import MinioException

from fce_core.data.archives import safe_target
from fce_core.runtime.digests import file_digest
from fce_core.runtime.errors import FceError, Unreachable
from fce_core.runtime.file_cache import Cache
from fce_core.runtime.progress import progress
from fce_core.runtime.retries import Service
from fce_core.runtime.settings import Settings
from fce_core.storage.artifacts import Artifacts, Damaged, digest_in

Result = TypeVar("Result")

_DIGEST_HEADER = "x-amz-meta-sha256"
_CONNECTIONS = 16


class S3:
    """The client, with timeouts of seconds in place of its own five minutes."""

    def __init__(self, settings: Settings) -> None:
        endpoint = settings.s3_endpoint
        if not (endpoint and settings.s3_access_key and settings.s3_secret_key):
            raise FceError("S3 needs FCE_S3_ENDPOINT, FCE_S3_ACCESS_KEY and FCE_S3_SECRET_KEY.")
        url = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")
        if url.username or url.path.strip("/") or url.scheme not in ("", "http", "https"):
            raise FceError("FCE_S3_ENDPOINT should read https://HOST:PORT or http://HOST:PORT.")
        # Without a scheme, only a server on this machine is spoken to in the clear.
        local = url.hostname in ("127.0.0.1", "localhost", "::1")
        secure = url.scheme == "https" or not (url.scheme or local)
        self.address = f"{'https' if secure else 'http'}://{url.netloc}"
        self._service = Service()
        self._client = Minio(
            endpoint=url.netloc,
            access_key=settings.s3_access_key.get_secret_value(),
            secret_key=settings.s3_secret_key.get_secret_value(),
            secure=secure,
            http_client=urllib3.PoolManager(
                maxsize=_CONNECTIONS,
                timeout=urllib3.Timeout(connect=3, read=20),
                retries=urllib3.Retry(2, backoff_factor=0.3, status_forcelist=(500, 502, 503, 504)),
            ),
        )

    def ask(self, request: Callable[[Minio], Result]) -> Result:
        """A missing key is a FileNotFoundError, and other faults name the store."""
        return self._service.ask(partial(self._ask_once, request))

    def _ask_once(self, request: Callable[[Minio], Result]) -> Result:
        try:
            return request(self._client)
        except S3Error as error:
            if error.code == "NoSuchKey":
                raise FileNotFoundError(error.object_name) from None
            if error.code == "XMinioStorageFull":
                raise FceError(
                    f"The object store at {self.address} is full. Free space with `fce delete` "
                    "and `fce gc`, or give it more."
                ) from None
            if error.response.status in (408, 429) or error.response.status >= 499:
                raise self._unreachable(str(error.code)) from None  # as when it is shutting down
            raise FceError(
                f"The object store at {self.address} answered {error.code} for the bucket "
                f"'{error.bucket_name}'. Check its name, FCE_S3_ACCESS_KEY and FCE_S3_SECRET_KEY."
            ) from None
        except (urllib3.exceptions.HTTPError, MinioException) as error:
            cause = type(getattr(error, "reason", None) or error).__name__
            raise self._unreachable(cause) from None
        except ValueError as error:
            raise FceError(f"The object store at {self.address} cannot be used: {error}.") from None

    def _unreachable(self, cause: str) -> Unreachable:
        where = f"{self.address} (FCE_S3_ENDPOINT)"
        return Unreachable(f"Cannot reach the object store at {where}: {cause}.")

    def sizes(self, bucket: str, prefix: str) -> dict[str, int]:
        def listed(client: Minio) -> dict[str, int]:
            found = client.list_objects(bucket_name=bucket, prefix=prefix, recursive=True)
            return {o.object_name: o.size or 0 for o in found if o.object_name and not o.is_dir}

        return self.ask(listed)

    def download(self, bucket: str, key: str, target: Path) -> str | None:
        """Returns the SHA-256 that the object was stored with."""

        def copy(client: Minio) -> str | None:
            response = client.get_object(bucket_name=bucket, object_name=key)
            try:
                with target.open("wb") as file:
                    shutil.copyfileobj(response, file, 2**20)
            finally:
                response.release_conn()
            return response.headers.get(_DIGEST_HEADER)

        return self.ask(copy)

    def mirror(self, url: str, folder: Path) -> Path:
        """Copy the object or prefix at `s3://bucket/path` under `folder`, and return the copy."""
        bucket, _, path = url.removeprefix("s3://").partition("/")
        prefix = path.rstrip("/") + "/" if path else ""
        listed = self.sizes(bucket, path)
        names = {key: key.removeprefix(prefix) for key in listed if key.startswith(prefix)}
        if is_one_file := path in listed and not names:
            names = {path: Path(path).name}
        if not names:
            raise FceError(f"There is nothing at {url}.")

        def copy(key: str) -> None:
            self.download(bucket, key, safe_target(folder, names[key], url))

        with (
            ThreadPoolExecutor(_CONNECTIONS // 2) as pool,
            progress("Fetching", len(names)) as report,
        ):
            for done, _ in enumerate(pool.map(copy, names), start=1):
                report(done)
        return folder / names[path] if is_one_file else folder


class S3Artifacts(Artifacts):
    """An object appears only once it is wholly uploaded, and carries its digest."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._s3, self._bucket = S3(settings), settings.s3_bucket
        self._drafts = settings.home / "scratch"
        self._cache = Cache(settings.home / "cache", settings.cache_gb * 10**9)
        self._s3.ask(self._make_bucket)

    def path(self, key: str) -> Path:
        try:
            digest = digest_in(key) or self._stored_digest(key)
            if (cached := self._cache.find(digest)) and file_digest(cached) == digest:
                return cached
            return self._fetch(key)
        except FileNotFoundError:
            raise self._faulty(key, "missing") from None

    def exists(self, key: str) -> bool:
        try:
            self._stored_digest(key)
        except FileNotFoundError:
            return False
        return True

    def is_intact(self, key: str) -> bool:
        try:
            self._fetch(key)
        except (Damaged, FileNotFoundError):
            return False
        return True

    def _fetch(self, key: str) -> Path:
        with self._draft(key) as draft:
            stored = self._s3.download(self._bucket, key, draft)
            if (actual := file_digest(draft)) != (digest_in(key) or stored):
                raise self._faulty(key, "damaged")
            return self._cache.add(actual, draft)

    def _delete(self, key: str) -> None:
        self._s3.ask(lambda client: client.remove_object(bucket_name=self._bucket, object_name=key))

    def sizes(self, prefix: str = "") -> dict[str, int]:
        return self._s3.sizes(self._bucket, prefix)

    def address(self, key: str) -> str:
        return f"s3://{self._bucket}/{key}"

    def _draft_folder(self, key: str) -> Path:
        return self._drafts

    def _commit(self, key: str, draft: Path, digest: str) -> None:
        self._s3.ask(
            lambda client: client.fput_object(
                bucket_name=self._bucket,
                object_name=key,
                file_path=str(draft),
                metadata={_DIGEST_HEADER: digest},
            )
        )
        # A checkpoint is seldom read back, and one for each epoch would crowd out the images.
        if not key.endswith(".pt"):
            self._cache.add(digest, draft)

    def _stored_digest(self, key: str) -> str:
        found = self._s3.ask(lambda c: c.stat_object(bucket_name=self._bucket, object_name=key))
        return str((found.metadata or {}).get(_DIGEST_HEADER))

    def _make_bucket(self, client: Minio) -> None:
        if not client.bucket_exists(bucket_name=self._bucket):
            try:
                client.make_bucket(bucket_name=self._bucket)
            except S3Error as error:
                if error.code != "BucketAlreadyOwnedByYou":  # by a worker that started with us
                    raise
