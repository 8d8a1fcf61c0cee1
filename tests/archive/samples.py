"""Logs that several front ends are shown."""

from tests.logbuilder import Log

ROOT = "/home/dev/app"
SECRET = "sk-ant-api03-abcdefghijklmnopqrstuvwx"
MARKUP = (
    "<script>document.title=1</script><b>x</b> [bold red]y[/nope] ``` {{ 7*7 }} \x1b[2J\x1b]0;t\x07"
)
SHOWN = MARKUP.replace("\x1b", r"\x1b").replace("\x07", r"\x07")


def finished(root=ROOT):
    log = Log(root, session="aaaa1111-0000-4000-8000-000000000000").prompt("Add a login page")
    log.write("login.py", f"KEY = '{SECRET}'\n").bash("pytest -q", "1 failed", exit_code=1)
    log.bash("git commit -am 'Add login'", "[main 1a2b3c4] Add login")
    return log.reply("The page is done.", usage={"input_tokens": 10, "output_tokens": 5})


def limited(root=ROOT):
    log = Log(root, start="2026-05-06T09:00:00Z", session="bbbb2222-0000-4000-8000-000000000000")
    log.prompt(MARKUP).call(MARKUP, {"query": MARKUP}, MARKUP).write("<i>.txt", "数据库迁移\n")
    return log.reply("API Error: 429", isApiErrorMessage=True, error="rate_limit")
