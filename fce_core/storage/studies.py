"""The recorded results of studies."""

from datetime import datetime

from sqlalchemy import select

from fce_core.storage.store import Store
from fce_core.storage.tables import StudyRow
from fce_core.studies.results import StudyResult


def save_study_result(store: Store, result: StudyResult) -> None:
    content = result.model_dump(mode="json")
    with store.session() as session:
        session.add(StudyRow(name=result.study, dataset_id=result.dataset, result=content))


def list_studies(store: Store) -> list[tuple[int, str, datetime]]:
    """Each result's number, name and time, newest first."""
    query = select(StudyRow.id, StudyRow.name, StudyRow.created_at).order_by(StudyRow.id.desc())
    with store.session() as session:
        return [(number, name, when) for number, name, when in session.execute(query)]


def load_study_result(store: Store, number: int) -> StudyResult:
    with store.session() as session:
        return StudyResult.model_validate(session.get_one(StudyRow, number).result)
