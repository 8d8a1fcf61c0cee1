import pytest

from replaybox.core.redact import redact

DUMMY = "dummy0123456789abcdefXYZ"


@pytest.mark.parametrize(
    "form",
    [
        "export KEY=sk-ant-{}",
        "gh auth login --with-token <<< ghp_{}",
        "curl -H 'Authorization: Bearer {}' localhost",
        "curl -s -u admin:{} localhost",
        "psql postgres://app:{}@db/app",
        'echo \'{{"client_secret": "{}"}}\' > é.json',
        "DB_PASSWORD='{} and more' make",
        "deploy --api-key {}",
        "STRIPE_KEY={} node x",
        "the password for the db is {}",
        "log in with password {}",
        "sshpass -p {} ssh host",
        "mysql -u root -p{} app",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----",
    ],
)
def test_a_secret_is_taken_out_and_can_be_put_back(form):
    text = f"cd é && {form.format(DUMMY)}\nls"
    redacted = redact(text)
    assert "dummy" not in redacted.text
    assert redacted.restore(redacted.text) == text
    assert redacted.restore(redacted.text[8:-3]) == form.format(DUMMY)


@pytest.mark.parametrize(
    "text",
    [
        "git commit -m 'Refresh the token cache'",
        "git checkout 3f2a9c1",
        "TOKEN=$(cat f) x",
        "A password is required for the password reset",
    ],
)
def test_ordinary_commands_are_left_alone(text):
    assert redact(text).text == text


def test_only_a_whole_placeholder_of_a_real_part_is_restored():
    redacted = redact(f"TOKEN={DUMMY} make")
    assert redacted.restore("TOKEN=__SECRET") is None
    assert redacted.restore("rm -rf /") is None
    assert redacted.restore("make") == "make"
