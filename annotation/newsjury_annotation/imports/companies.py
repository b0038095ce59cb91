"""Store a companies table, and match its companies in the stored stories."""

import pandas as pd
from django.db import transaction

from newsjury_annotation.imports.preprocessing import add_preprocessing_notes, fill_column, load_stories
from newsjury_annotation.imports.staging import Staging
from newsjury_annotation.models import Company, CompanyRevision, Story
from newsjury_annotation.selectors.dataframes import iter_companies
from newsjury_ensemble import tables

DETAILS = ["name", "aliases", "exchange"]


def store_companies(staging: Staging, table: pd.DataFrame) -> None:
    """Store the companies in `table`. A row that differs corrects the stored one; a blank cell keeps its value."""
    project, upload = staging.project, staging.upload
    stored = pd.concat([*iter_companies(project), *staging.get_pending("companies")])
    stored = stored.drop_duplicates("symbol", keep="last")
    stored_details = table[["symbol"]].merge(stored, how="left")[DETAILS]
    table = table[["symbol", *DETAILS]].mask(table == "", stored_details).fillna("")
    unchanged = (table[DETAILS] == stored_details).all(axis="columns")
    upload.added, upload.known = int(stored_details["name"].isna().sum()), int(unchanged.sum())
    upload.corrected = len(table) - upload.added - upload.known
    if staging.dry_run:
        staging.add_pending("companies", table)
        return
    rows = table[~unchanged].to_numpy()
    changed = [Company(project=project, **dict(zip(table.columns, row, strict=True))) for row in rows]
    previous = stored_details[~unchanged].to_dict("records")
    revisions = [
        CompanyRevision(upload=upload, symbol=company.symbol, previous=None if pd.isna(values["name"]) else values)
        for company, values in zip(changed, previous, strict=True)
    ]
    staging.on_commit(_save_companies, changed, revisions)

    # This runs even if the table is unchanged, so that importing it again completes an interrupted import.
    before = load_stories(staging, Story.objects.for_project(project))
    companies = pd.concat([stored, table]).drop_duplicates("symbol", keep="last")
    after = tables.prepare_stories(before, companies, staging.report_progress)
    for column in ("symbol", "roundup", "repeat_of"):
        fill_column(staging, after[after[column] != before[column]], column)
    add_preprocessing_notes(staging, after, matched_count=int((after["symbol"] != before["symbol"]).sum()))


@transaction.atomic
def _save_companies(companies: list[Company], revisions: list[CompanyRevision]) -> None:
    CompanyRevision.objects.bulk_create(revisions, batch_size=2000)
    Company.objects.bulk_create(
        companies, batch_size=2000, update_conflicts=True, unique_fields=["project", "symbol"], update_fields=DETAILS
    )
