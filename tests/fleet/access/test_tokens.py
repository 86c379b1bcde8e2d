import hashlib
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config

from taskcell.core.errors import Conflict, NotFound
from taskcell.core.principal import Principal
from taskcell.fleet.access import tokens as module
from taskcell.fleet.access.callers import SCOPES, Caller, Forbidden, Unauthenticated
from taskcell.fleet.access.projects import Projects
from taskcell.fleet.access.views import ProjectSettings
from taskcell.fleet.database import migrate, sqlite_engine
from tests.support.records import SOMEONE, execute, files_holding

ADA = Principal(name="ada", kind="person")
SCRIPT = Caller(SOMEONE, "default", "local process 7")
AT_TERMINAL = Caller(SOMEONE, "default", "local process 7", terminal="pts/3")


@pytest.fixture
def tokens(engine):
    return module.Tokens(engine)


def test_a_token_is_stored_hashed_and_says_how_it_was_made(tokens, tmp_path):
    issued = tokens.create(AT_TERMINAL.at_prompt(), ADA, 60)
    caller = tokens.authenticate(issued.token)
    assert (caller.principal, caller.token) == (ADA, issued.id)
    assert caller.evidence.startswith(f"token {issued.id}, made by someone, a person, with local process 7")
    assert caller.evidence.endswith("terminal pts/3")
    assert files_holding(tmp_path, issued.id.encode())
    assert files_holding(tmp_path, issued.token.encode()) == []
    assert issued.token not in repr(issued) + repr(tokens.page("default", None, 9))


def test_no_machine_makes_a_persons_token(tokens):
    bot = tokens.authenticate(tokens.create(AT_TERMINAL.at_prompt(), SOMEONE, 60).token)
    for machine in (SCRIPT, SCRIPT.at_prompt(), AT_TERMINAL, bot, bot.at_prompt()):
        with pytest.raises(Forbidden, match="only a person"):
            tokens.create(machine, ADA, 60)


def test_a_chain_of_tokens_outlives_no_link_and_keeps_its_evidence_short(tokens):
    first = issued = tokens.create(AT_TERMINAL.at_prompt(), ADA, 60)
    for _ in range(12):
        issued = tokens.create(tokens.authenticate(issued.token), ADA, 3600)
    assert issued.expires == first.expires
    assert len(tokens.authenticate(issued.token).evidence) == 500


def test_an_unknown_expired_or_revoked_token_is_refused(tokens, engine):
    old, revoked = (tokens.create(SCRIPT, SOMEONE, 60) for _ in range(2))
    execute(engine, f"UPDATE token SET expires = 1 WHERE id = '{old.id}'")
    tokens.revoke(SCRIPT, revoked.id)
    for secret, why in ((old.id, "does not know"), (old.token, "expired"), (revoked.token, "revoked")):
        with pytest.raises(Unauthenticated, match=why):
            tokens.authenticate(secret)


def made(tokens, maker, principal=SOMEONE, scopes=None, project=None):
    return tokens.authenticate(tokens.create(maker, principal, 60, scopes, project).token)


def states(tokens):
    return {view.id: view.state for view in tokens.page("default", None, 200).tokens}


def test_only_the_sockets_owner_gives_admin_without_asking_for_it(tokens, engine):
    Projects(engine).put("other", ProjectSettings())
    stand_in, member_scopes = made(tokens, SCRIPT), ("submit", "approve", "read")
    assert stand_in.scopes == made(tokens, stand_in, scopes=["admin"]).scopes == SCOPES
    assert made(tokens, stand_in).scopes == made(tokens, SCRIPT, project="other").scopes == member_scopes
    assert made(tokens, made(tokens, SCRIPT, scopes=["read"])).scopes == ("read",)


def test_a_member_gives_no_scope_project_or_name_that_it_lacks(tokens, engine):
    Projects(engine).put("other", ProjectSettings())
    ada = made(tokens, AT_TERMINAL.at_prompt(), ADA, ["submit", "read"])
    for scope in ("approve", "admin"):
        with pytest.raises(Forbidden, match=f"lacks the scope {scope}"):
            made(tokens, ada, scopes=["read", scope])
    with pytest.raises(NotFound, match="belongs to default"):
        made(tokens, ada, project="other")
    with pytest.raises(Forbidden, match="another person"):
        made(tokens, ada, Principal(name="bob", kind="person"))
    assert made(tokens, made(tokens, ada)).member == "ada"


def test_revoking_a_token_revokes_all_that_descend_from_it_and_no_other(tokens):
    parent, sibling = made(tokens, SCRIPT), made(tokens, SCRIPT)
    child = made(tokens, parent)
    grandchild = made(tokens, child)
    assert tokens.revoke(SCRIPT, parent.token).state == "revoked"
    fallen = dict.fromkeys((parent.token, child.token, grandchild.token), "revoked")
    assert states(tokens) == fallen | {sibling.token: "active"}
    with pytest.raises(Unauthenticated, match="revoked"):
        made(tokens, child)  # a request that was let in just before


def test_a_member_revokes_only_its_own_line(tokens):
    member, peer = (made(tokens, SCRIPT, scopes=["read"]) for _ in range(2))
    child = made(tokens, member)
    for caller, token in ((peer, child), (child, member)):
        with pytest.raises(Forbidden, match="ask an admin"):
            tokens.revoke(caller, token.token)
    assert tokens.revoke(member, made(tokens, child).token).state == "revoked"
    assert tokens.revoke(member, member.token).state == "revoked"


def test_a_chain_has_an_end(tokens):
    caller = SCRIPT
    for _ in range(module.MAX_CHAIN):
        caller = made(tokens, caller)
    with pytest.raises(Conflict, match="chain"):
        made(tokens, caller)


def test_a_token_from_before_scopes_keeps_all_that_it_could_do(tmp_path):
    engine, config = sqlite_engine(tmp_path / "old.db"), Config()
    config.set_main_option("script_location", str(Path(module.__file__).parents[1] / "migrations"))
    with engine.begin() as config.attributes["connection"]:
        command.upgrade(config, "0003")
    digest, principal = hashlib.sha256(b"old").hexdigest(), ADA.model_dump_json()
    maker = f'{{"principal": {SOMEONE.model_dump_json()}, "evidence": "local process 7"}}'
    execute(
        engine,
        f"INSERT INTO token VALUES ('t', '{digest}', 'default', '{principal}', '{maker}', 1, 9e9, NULL)",
    )
    migrate(engine)
    caller = module.Tokens(engine).authenticate("old")
    engine.dispose()
    assert (caller.principal, caller.project, caller.scopes) == (ADA, "default", SCOPES)


def test_only_tokens_in_force_count_towards_the_cap(tokens, monkeypatch):
    monkeypatch.setattr(module, "MAX_TOKENS", 1)
    tokens.revoke(SCRIPT, tokens.create(SCRIPT, SOMEONE, 60).id)
    tokens.create(SCRIPT, SOMEONE, 60)
    with pytest.raises(Conflict, match="revoke some"):
        tokens.create(SCRIPT, SOMEONE, 60)
