from django.core.handlers.wsgi import WSGIHandler
from django.db import connection
from django.urls import reverse

from newsjury.core.chunked import accept_chunked_bodies
from newsjury.startup import open_database

open_database()
application = accept_chunked_bodies(WSGIHandler())
# Imports every view now, so that no request waits for it and forked processes share the memory.
reverse("home")
# A forking server must not share this connection between processes.
connection.close()
