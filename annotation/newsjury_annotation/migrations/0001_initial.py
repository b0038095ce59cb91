import datetime
from decimal import Decimal

import django.contrib.auth.models
import django.contrib.auth.validators
import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import newsjury_annotation.models.members


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="Story",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField(help_text="The id that files and the API know it by.")),
                ("headline", models.TextField(db_default="")),
                ("text", models.TextField(db_default="")),
                ("symbol", models.TextField(db_default="")),
                ("topics", models.TextField(db_default="")),
                ("numbers", models.JSONField(null=True)),
                ("published_at", models.DateTimeField(null=True)),
                ("received_at", models.DateTimeField(help_text="Set only for a story that arrived live.", null=True)),
                (
                    "decision_at",
                    models.DateTimeField(help_text="When voting closes. Set only with received_at.", null=True),
                ),
                (
                    "position",
                    models.BigIntegerField(
                        db_default=0, help_text="Its time in microseconds, which orders the offering."
                    ),
                ),
                ("repeat_of", models.TextField(db_default="")),
                ("roundup", models.BooleanField(db_default=False)),
                ("excluded", models.BooleanField(db_default=False)),
                ("sampled", models.BooleanField(db_default=False)),
                ("blind", models.BooleanField(db_default=False, help_text="Drawn at random for a blind ruling.")),
            ],
        ),
        migrations.CreateModel(
            name="Group",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                (
                    "quota",
                    models.PositiveIntegerField(
                        default=1,
                        validators=[django.core.validators.MaxValueValidator(10000)],
                        verbose_name="votes per story",
                    ),
                ),
                (
                    "batch_size",
                    models.PositiveIntegerField(
                        default=50,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000),
                        ],
                    ),
                ),
                (
                    "rest",
                    models.DurationField(default=datetime.timedelta(seconds=3600), verbose_name="rest after a batch"),
                ),
                (
                    "lease_time",
                    models.DurationField(
                        default=datetime.timedelta(seconds=3600),
                        validators=[django.core.validators.MinValueValidator(datetime.timedelta(seconds=1))],
                    ),
                ),
                (
                    "pay",
                    models.DecimalField(
                        decimal_places=4,
                        default=Decimal("0"),
                        max_digits=10,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="pay per vote",
                    ),
                ),
                (
                    "budget",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "offered",
                    models.BooleanField(
                        default=True, help_text="False for an imported group until it is given a quota."
                    ),
                ),
                (
                    "routed_start",
                    models.PositiveIntegerField(
                        blank=True, help_text="Under routing, the votes that a new story is offered for.", null=True
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Guideline",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField()),
                ("text", models.TextField(blank=True)),
                (
                    "set_aside",
                    models.BooleanField(default=False, help_text="Its votes were a pilot, and do not count."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["-version"],
            },
        ),
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "slug",
                    models.SlugField(
                        help_text="Used in addresses and commands.", unique=True, verbose_name="short name"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                (
                    "question",
                    models.CharField(
                        blank=True, help_text="Shown above the buttons on the labelling page.", max_length=300
                    ),
                ),
                ("stored_settings", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "asks_probability",
                    models.BooleanField(default=False, verbose_name="ask for a probability instead of a label"),
                ),
                (
                    "shows_prices",
                    models.BooleanField(default=False, verbose_name="show the prices so far (live projects only)"),
                ),
                (
                    "consent",
                    models.TextField(
                        blank=True,
                        help_text="If set, people must agree to it before they label.",
                        verbose_name="consent text",
                    ),
                ),
                (
                    "asks_profile",
                    models.BooleanField(
                        default=False, verbose_name="ask for age, gender, region and finance experience"
                    ),
                ),
                (
                    "gold_percent",
                    models.PositiveSmallIntegerField(
                        default=10,
                        validators=[django.core.validators.MaxValueValidator(50)],
                        verbose_name="gold stories in a batch, in percent",
                    ),
                ),
                (
                    "entry_test",
                    models.PositiveSmallIntegerField(
                        default=0,
                        help_text="0 for no test.",
                        validators=[django.core.validators.MaxValueValidator(100)],
                        verbose_name="gold stories in the entry test",
                    ),
                ),
                (
                    "pass_percent",
                    models.PositiveSmallIntegerField(
                        default=70,
                        validators=[django.core.validators.MaxValueValidator(100)],
                        verbose_name="gold answers that must be right, in percent",
                    ),
                ),
                (
                    "least_seconds",
                    models.FloatField(
                        default=1.0,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="flag people whose median time is under, in seconds",
                    ),
                ),
                (
                    "pauses_flagged",
                    models.BooleanField(default=False, verbose_name="pause people when they are flagged"),
                ),
                ("sampled", models.BooleanField(default=False, help_text="Only sampled stories are offered.")),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        error_messages={"unique": "A user with that username already exists."},
                        help_text="Required. 150 characters or fewer. Letters, digits and @/./+/-/_ only.",
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="username",
                    ),
                ),
                ("first_name", models.CharField(blank=True, max_length=150, verbose_name="first name")),
                ("last_name", models.CharField(blank=True, max_length=150, verbose_name="last name")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="email address")),
                (
                    "is_staff",
                    models.BooleanField(
                        default=False,
                        help_text="Designates whether the user can log into this admin site.",
                        verbose_name="staff status",
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Designates whether this user should be treated as active. Unselect this instead of deleting accounts.",
                        verbose_name="active",
                    ),
                ),
                ("date_joined", models.DateTimeField(default=django.utils.timezone.now, verbose_name="date joined")),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            options={
                "verbose_name": "user",
                "verbose_name_plural": "users",
                "abstract": False,
            },
            managers=[
                ("objects", django.contrib.auth.models.UserManager()),
            ],
        ),
        migrations.CreateModel(
            name="Gold",
            fields=[
                (
                    "story",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="gold",
                        serialize=False,
                        to="annotation.story",
                    ),
                ),
                ("label", models.CharField(max_length=100)),
                ("reason", models.TextField(blank=True)),
                ("practice", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("test", models.BooleanField(default=False, help_text="The entry test.")),
                (
                    "pay",
                    models.DecimalField(
                        decimal_places=4, help_text="Per vote, as promised when it was leased.", max_digits=10
                    ),
                ),
                ("size", models.PositiveIntegerField()),
                ("voted", models.PositiveIntegerField(default=0)),
                ("started_at", models.DateTimeField()),
                ("active_at", models.DateTimeField(help_text="The lease time runs from here.")),
                ("finished_at", models.DateTimeField(null=True)),
                ("lapsed", models.BooleanField(default=False, help_text="Its stories went back to the pool.")),
                ("sealed", models.BooleanField(default=False, help_text="Its last answer can no longer be undone.")),
                (
                    "group",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="batches", to="annotation.group"
                    ),
                ),
                (
                    "guideline",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.guideline"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "secret",
                    models.CharField(default=newsjury_annotation.models.members.new_secret, max_length=64, unique=True),
                ),
                ("expires_at", models.DateTimeField()),
                ("revoked", models.BooleanField(default=False)),
                ("completion_code", models.SlugField(blank=True, max_length=100)),
                (
                    "group",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="invitations", to="annotation.group"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="story",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.project"
            ),
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.CharField(
                        choices=[("annotator", "Annotator"), ("analyst", "Analyst"), ("admin", "Admin")], max_length=10
                    ),
                ),
                ("consented_to", models.TextField(blank=True)),
                ("consented_at", models.DateTimeField(blank=True, null=True)),
                ("passed_test", models.BooleanField(blank=True, null=True)),
                ("flag", models.CharField(blank=True, max_length=200)),
                (
                    "cleared_at",
                    models.DateTimeField(blank=True, help_text="Votes before this raise no new flag.", null=True),
                ),
                ("paused", models.BooleanField(default=False)),
                ("rested_at", models.DateTimeField(blank=True, help_text="When the latest rest began.", null=True)),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="members",
                        to="annotation.group",
                    ),
                ),
                (
                    "guideline_read",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="annotation.guideline",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="members", to="annotation.project"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="guideline",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="guidelines", to="annotation.project"
            ),
        ),
        migrations.AddField(
            model_name="group",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="groups", to="annotation.project"
            ),
        ),
        migrations.CreateModel(
            name="Company",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("symbol", models.TextField()),
                ("name", models.TextField()),
                ("aliases", models.TextField(blank=True, help_text="Joined by |.")),
                ("exchange", models.TextField(blank=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="companies", to="annotation.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Action",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("actor", models.CharField(max_length=150)),
                ("text", models.TextField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="actions",
                        to="annotation.project",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Recount",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("first", models.BigIntegerField()),
                ("last", models.BigIntegerField()),
                ("asked_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("study", models.CharField(max_length=100)),
                ("session", models.CharField(max_length=100)),
                (
                    "batch",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="annotation.batch"
                    ),
                ),
                (
                    "invitation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.invitation"
                    ),
                ),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="submissions", to="annotation.member"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("hint", models.CharField(max_length=12)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tokens", to="annotation.member"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("name", models.TextField()),
                ("done", models.BooleanField(default=False)),
                ("abandoned", models.BooleanField(default=False, help_text="Its rows are being removed.")),
                (
                    "touched_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="Its last sign of life, then when it appeared."
                    ),
                ),
                ("numbers", models.JSONField(default=list, help_text="The numeric columns that its stories brought.")),
                ("added", models.PositiveIntegerField(default=0)),
                ("corrected", models.PositiveIntegerField(default=0)),
                ("known", models.PositiveIntegerField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="uploads", to="annotation.project"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="story",
            name="upload",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.upload"
            ),
        ),
        migrations.CreateModel(
            name="PriceBlock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("symbol", models.TextField()),
                ("series", models.CharField(max_length=10)),
                ("first", models.DateTimeField()),
                ("last", models.DateTimeField()),
                ("count", models.PositiveIntegerField()),
                (
                    "bars",
                    models.BinaryField(
                        help_text="Little-endian records: int64 microseconds, float64 close and adjusted close."
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="annotation.project",
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.upload"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Outcome",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("target", models.CharField(max_length=20)),
                ("label", models.CharField(max_length=100)),
                ("value", models.FloatField(null=True, verbose_name="return")),
                ("known_at", models.DateTimeField(null=True)),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("upload", "Upload"),
                            ("prices", "Prices"),
                            ("ruling", "ruling from the votes"),
                            ("blind", "blind ruling"),
                        ],
                        max_length=10,
                    ),
                ),
                ("arrived_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "story",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="outcomes", to="annotation.story"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.project"
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.upload"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Voter",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                (
                    "kind",
                    models.CharField(
                        choices=[("person", "Person"), ("program", "Program")], default="person", max_length=10
                    ),
                ),
                ("excluded", models.BooleanField(default=False)),
                ("paid", models.DecimalField(decimal_places=4, default=Decimal("0"), max_digits=14)),
                ("profile", models.JSONField(blank=True, null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="voters", to="annotation.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Vote",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("label", models.CharField(help_text="For a probability vote, its most likely label.", max_length=100)),
                ("probabilities", models.JSONField(help_text="In the order of the project's labels.", null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("counted", "counted"),
                            ("gold", "on a gold story"),
                            ("surplus", "came after its lease had ended"),
                            ("late", "came after the decision time"),
                            ("pilot", "set aside with a pilot"),
                            ("excluded", "excluded with its voter"),
                        ],
                        default="counted",
                        max_length=10,
                    ),
                ),
                ("voted_at", models.DateTimeField(null=True)),
                ("seconds", models.FloatField(null=True)),
                ("comment", models.TextField(db_default="")),
                (
                    "batch",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="votes",
                        to="annotation.batch",
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="votes",
                        to="annotation.group",
                    ),
                ),
                (
                    "guideline",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="votes",
                        to="annotation.guideline",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.project"
                    ),
                ),
                (
                    "story",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="votes",
                        to="annotation.story",
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="annotation.upload",
                    ),
                ),
                (
                    "voter",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="votes", to="annotation.voter"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Seen",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("symbol", models.TextField()),
                ("position", models.BigIntegerField()),
                (
                    "voter",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="annotation.voter",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="member",
            name="voter",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE, related_name="member", to="annotation.voter"
            ),
        ),
        migrations.CreateModel(
            name="Lease",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "state",
                    models.CharField(
                        choices=[("held", "Held"), ("lapsed", "Lapsed"), ("voted", "Voted"), ("skipped", "Skipped")],
                        default="held",
                        max_length=10,
                    ),
                ),
                ("gold", models.BooleanField(default=False, help_text="It holds no place.")),
                ("answered_at", models.DateTimeField(null=True)),
                (
                    "reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("company", "Not about this company"),
                            ("round-up", "Round-up"),
                            ("unreadable", "Unreadable"),
                        ],
                        max_length=20,
                    ),
                ),
                ("comment", models.TextField(blank=True)),
                ("reviewed", models.BooleanField(default=False, help_text="An admin has dealt with the skip.")),
                (
                    "batch",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="leases", to="annotation.batch"
                    ),
                ),
                (
                    "story",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="leases",
                        to="annotation.story",
                    ),
                ),
                (
                    "voter",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="leases",
                        to="annotation.voter",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="batch",
            name="voter",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="batches", to="annotation.voter"
            ),
        ),
        migrations.CreateModel(
            name="Place",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("wanted", models.PositiveIntegerField()),
                ("taken", models.PositiveIntegerField(help_text="Counted votes and held leases.")),
                ("priority", models.BigIntegerField(help_text="Lowest first.")),
                ("routed", models.PositiveIntegerField(help_text="A cap under the quota, set by routing.", null=True)),
                (
                    "group",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="places",
                        to="annotation.group",
                    ),
                ),
                (
                    "story",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="places",
                        to="annotation.story",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("taken__lt", models.F("wanted"))),
                        fields=["group", "priority", "story"],
                        name="place_free",
                    )
                ],
                "constraints": [models.UniqueConstraint(fields=("story", "group"), name="place_once")],
            },
        ),
        migrations.AddConstraint(
            model_name="guideline",
            constraint=models.UniqueConstraint(fields=("project", "version"), name="guideline_version"),
        ),
        migrations.AddConstraint(
            model_name="group",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="group_name"),
        ),
        migrations.AddConstraint(
            model_name="company",
            constraint=models.UniqueConstraint(fields=("project", "symbol"), name="company_symbol"),
        ),
        migrations.AddConstraint(
            model_name="submission",
            constraint=models.UniqueConstraint(fields=("member", "session"), name="submission_once"),
        ),
        migrations.AddConstraint(
            model_name="upload",
            constraint=models.UniqueConstraint(
                condition=models.Q(("done", False)), fields=("project", "kind"), name="one_import_at_a_time"
            ),
        ),
        migrations.AddIndex(
            model_name="story",
            index=models.Index(
                condition=models.Q(("decision_at__isnull", False)), fields=["project", "decision_at"], name="story_due"
            ),
        ),
        migrations.AddConstraint(
            model_name="story",
            constraint=models.UniqueConstraint(fields=("project", "key"), name="story_key"),
        ),
        migrations.AddIndex(
            model_name="priceblock",
            index=models.Index(fields=["project", "symbol", "last"], name="price_window"),
        ),
        migrations.AddIndex(
            model_name="outcome",
            index=models.Index(
                condition=models.Q(("target", "label"), _negated=True), fields=["project"], name="outcome_return"
            ),
        ),
        migrations.AddConstraint(
            model_name="voter",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="voter_name"),
        ),
        migrations.AddIndex(
            model_name="vote",
            index=models.Index(condition=models.Q(("batch__isnull", False)), fields=["batch"], name="vote_batch"),
        ),
        migrations.AddConstraint(
            model_name="vote",
            constraint=models.UniqueConstraint(fields=("story", "voter"), name="vote_once"),
        ),
        migrations.AddConstraint(
            model_name="seen",
            constraint=models.UniqueConstraint(fields=("voter", "symbol"), name="seen_once"),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.UniqueConstraint(fields=("project", "user"), name="member_once"),
        ),
        migrations.AddIndex(
            model_name="lease",
            index=models.Index(condition=models.Q(("state", "skipped")), fields=["voter"], name="lease_skipped"),
        ),
        migrations.AddConstraint(
            model_name="lease",
            constraint=models.UniqueConstraint(fields=("story", "voter"), name="lease_once"),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(
                condition=models.Q(("finished_at", None), ("lapsed", False)),
                fields=["group", "active_at"],
                name="batch_open",
            ),
        ),
        migrations.AddConstraint(
            model_name="batch",
            constraint=models.UniqueConstraint(
                condition=models.Q(("finished_at", None)), fields=("voter",), name="one_open_batch"
            ),
        ),
    ]
