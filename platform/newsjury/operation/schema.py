"""Migration state and schema changes."""

from collections.abc import Iterable

from django.db import connection, models, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from newsjury_ensemble.exceptions import InputError

MigrationKey = tuple[str, str]
"""An app's label and a migration's name."""


def get_applied_migrations() -> list[MigrationKey]:
    """Return the migrations that the database records as applied, sorted."""
    return sorted(MigrationRecorder(connection).applied_migrations())


def reject_unknown_migrations(migrations: Iterable[MigrationKey], loader: MigrationLoader, source: str) -> None:
    """Raise InputError if `source` has `migrations` that `loader` does not know, and so is from a newer version."""
    for app, name in migrations:
        if (app, name) not in loader.disk_migrations:
            raise InputError(f"{source} is from a newer newsjury (migration {app}.{name}). Upgrade newsjury.")


def get_historical_models(migrations: list[MigrationKey]) -> list[type[models.Model]]:
    """Return every model that has a table, in its state after `migrations`."""
    loader = MigrationLoader(None, replace_migrations=False)
    all_models = loader.project_state(migrations).apps.get_models(include_auto_created=True) if migrations else []
    return [model for model in all_models if model._meta.managed and not model._meta.proxy]


def apply_migrations(targets: list[MigrationKey] | None = None) -> None:
    """Apply `targets` (default: all) in one transaction, so that a crash leaves a released version's schema."""

    def run_deferred_checks(action: str, *_: object) -> None:
        # PostgreSQL refuses to alter a table that has pending checks.
        if action == "apply_success" and connection.vendor == "postgresql":
            connection.check_constraints()

    executor = MigrationExecutor(connection, run_deferred_checks)
    graph = executor.loader.graph
    required = {key for target in targets or graph.leaf_nodes() for key in graph.forwards_plan(target)}
    pending_steps = executor.migration_plan(graph.leaf_nodes())
    plan = [step for step in pending_steps if (step[0].app_label, step[0].name) in required]
    # SQLite can turn foreign keys off only outside a transaction. Each migration checks them at its end.
    with connection.constraint_checks_disabled(), transaction.atomic():
        executor.migrate(None, plan=plan)


def drop_tables() -> None:
    """Drop newsjury's tables. Other programs' tables in the same database stay."""
    historical_models = get_historical_models(get_applied_migrations())
    with connection.schema_editor() as editor:
        for model in historical_models:
            if not model._meta.auto_created:
                editor.delete_model(model)
        if historical_models:
            MigrationRecorder(connection).flush()
