import pytest
from pydantic import SecretStr

from taskcell.core.errors import TaskcellError
from taskcell.fleet.access.vault import Vault

KEYS = {"DEEPSEEK_API_KEY": SecretStr("sk-made-up")}


def test_credentials_survive_a_restart_under_a_private_key(tmp_path):
    ciphertext = Vault.load_or_create(tmp_path).encrypt("task", KEYS)
    assert b"sk-made-up" not in ciphertext
    assert Vault.load_or_create(tmp_path).decrypt("task", ciphertext) == KEYS
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]


@pytest.mark.parametrize(("home", "task"), [("other", "task"), ("mine", "other")])
def test_credentials_open_only_for_their_own_home_and_task(tmp_path, home, task):
    ciphertext = Vault.load_or_create(tmp_path / "mine").encrypt("task", KEYS)
    with pytest.raises(TaskcellError, match="another key"):
        Vault.load_or_create(tmp_path / home).decrypt(task, ciphertext)
