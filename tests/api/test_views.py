import html
import re
import shutil
import subprocess
import sys

import pytest

from newsjury_annotation.models import Token


def request_token(project, action, name, **options):
    data = {"action": action, f"{action}-name": name}
    return project.create_client().post(project.get_url("api/"), data, **options).text


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_each_displayed_example_runs_unmodified(transactional_db, make_project, live_server, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    project = make_project(labels=['<b>"bad"', "it's good"], positive="it's good")

    def run_example(action, *interpreter):
        page = request_token(project, action, f"my-{action}", HTTP_HOST=live_server.url.removeprefix("http://"))
        assert "<b>" not in page
        example = html.unescape(re.search(r"data-example>(.*?)</pre>", page, re.DOTALL)[1])
        return subprocess.run([*interpreter, "-c", example], check=True, capture_output=True, text=True).stdout

    assert run_example("push", "sh").count('"added": 1') == 2
    run_example("vote", sys.executable)
    assert project.export_table("votes")[["voter", "kind", "label"]].values.tolist() == [
        ["my-vote", "program", "it's good"]
    ]
    project.run_training()
    assert '"story":"example-1"' in run_example("read", "sh").replace(" ", "")


def test_token_page_rejects_names_of_other_accounts(make_project):
    project = make_project()
    project.add_member("ann")
    make_project("other").add_member("theirs", "admin", program=True)
    assert all("data-token" in request_token(project, "vote", "bot") for _ in range(2))
    for name in ("ANN", "theirs", "bot"):
        assert "That name is taken" in request_token(project, "push", name)
    assert set(Token.objects.values_list("member__user__username", "member__role")) == {("bot", "annotator")}
