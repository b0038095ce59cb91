from django.db import migrations, models
from django.db.models import CASCADE, SET_NULL, F, Q

MODEL_NAMES = {
    "Action": "AuditLogEntry",
    "Place": "StoryQuota",
    "Recount": "QuotaInvalidation",
    "Seen": "SymbolWatermark",
}
FIELD_NAMES = {
    "auditlogentry": {"at": "created_at"},
    "batch": {"test": "is_entry_test", "voted": "vote_count", "lapsed": "expired", "sealed": "undo_locked"},
    "group": {"routed_start": "default_routing_cap"},
    "guideline": {"set_aside": "is_pilot"},
    "quotainvalidation": {"first": "first_story_id", "last": "last_story_id", "asked_at": "created_at"},
    "storyquota": {"wanted": "required_count", "taken": "reserved_count", "routed": "routing_cap"},
}
INDEXES = {
    "storyquota": models.Index(
        fields=["group", "priority", "story"],
        condition=Q(reserved_count__lt=F("required_count")),
        name="quota_available",
    ),
    "batch": models.Index(
        fields=["group", "active_at"], condition=Q(finished_at=None, expired=False), name="batch_open"
    ),
}
# Only related names and help texts change here, which takes no SQL.
ALTERED_FIELDS = {
    ("auditlogentry", "project"): models.ForeignKey(
        "annotation.project", SET_NULL, related_name="audit_log", null=True
    ),
    ("storyquota", "group"): models.ForeignKey("annotation.group", CASCADE, related_name="quotas", db_index=False),
    ("storyquota", "story"): models.ForeignKey("annotation.story", CASCADE, related_name="quotas", db_index=False),
    ("batch", "expired"): models.BooleanField(default=False, help_text="Its leases were released."),
    ("lease", "gold"): models.BooleanField(default=False, help_text="It reserves no quota slot."),
}


class Migration(migrations.Migration):
    dependencies = [("annotation", "0011_upper_case_watermarks")]

    operations = [
        # `RenameField` does not update the condition of a partial index, so these two are created again.
        migrations.RemoveIndex("place", "place_free"),
        migrations.RemoveIndex("batch", "batch_open"),
        *(migrations.RenameModel(old, new) for old, new in MODEL_NAMES.items()),
        *(migrations.RenameField(model, *pair) for model, names in FIELD_NAMES.items() for pair in names.items()),
        *(migrations.AddIndex(model, index) for model, index in INDEXES.items()),
        *(migrations.AlterField(model, name, field) for (model, name), field in ALTERED_FIELDS.items()),
    ]
