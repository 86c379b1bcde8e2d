"""From the operator's file and the host's clients to the presets of one run."""

import asyncio
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from pydantic import SecretStr

from taskcell.core.home import Home
from taskcell.core.task import TaskSpec
from taskcell.gateway.registries import apt, npm, pip
from taskcell.gateway.registries.clients import Host
from taskcell.gateway.registries.downloads import download_places, vouches_for
from taskcell.gateway.registries.found import BoundLogin, RegistrySet
from taskcell.gateway.registries.indexes import Index, Settings, Unusable, basic
from taskcell.policy.document import Policy
from taskcell.policy.operator import OperatorConfig, Preset
from taskcell.policy.paths import PathPattern, literal_pattern
from taskcell.policy.registries import PREFIX, Endpoint, Registries

_CLIENTS = {"pip": pip, "npm": npm, "apt": apt}
_HEADER_VALUE = re.compile(r"[ -~]+")


@dataclass
class _Found:
    settings: Settings = field(default_factory=lambda: Settings(()))
    places: list[tuple[Index, bool]] = field(default_factory=list)  # each with whether it was named
    problems: list[str] = field(default_factory=list)


def wanted(policy: Policy, spec: TaskSpec) -> frozenset[str] | None:
    """The presets that a task could use. None means all, since they are all open during setup."""
    return None if spec.setup or spec.preparation or spec.build else policy.registries


async def discover(
    config: OperatorConfig,
    home: Home,
    names: Collection[str] | None = None,
    environment: Mapping[str, str] = os.environ,
) -> RegistrySet:
    """A preset that cannot be had is left out, and explained in `problems`."""
    host = Host(environment, home.cache)
    presets = {name: preset for name, preset in config.presets.items() if names is None or name in names}
    results = await asyncio.gather(*(_find(name, preset, host) for name, preset in presets.items()))

    endpoints: dict[str, tuple[Endpoint, ...]] = {}
    files: dict[str, str] = {}
    variables: dict[str, str] = {}
    for (name, preset), found in zip(presets.items(), results, strict=True):
        if found.places:
            endpoints[name] = tuple(dict.fromkeys(_endpoint(*place) for place in found.places))
            files |= {**found.settings.files, **preset.files}
            variables |= {**found.settings.environment, **preset.environment}
    logins = (
        BoundLogin(place.guest_target, _below(place), place.scheme == "https", place.login)
        for found in results
        for place, _ in found.places
        if place.login
    )
    return RegistrySet(
        registries=Registries(endpoints),
        guest_files={path: text.encode() for path, text in files.items()},
        guest_environment=variables,
        problems=tuple(problem for found in results for problem in found.problems),
        logins=tuple(dict.fromkeys(logins)),
    )


async def _find(name: str, preset: Preset, host: Host) -> _Found:
    try:
        settings = await _settings(name, preset, host)
    except Unusable as error:
        advice = f"The operator can also set registries.{name} in config.yaml."
        return _Found(problems=[f"{PREFIX}{name} is not available: {error}. {advice}"])
    found = _Found(settings, [(index, True) for index in settings.indexes])
    if preset.downloads:
        found.places += [(Index.parse(url), True) for url in preset.downloads]
        return found

    async def add_downloads(index: Index) -> list[tuple[Index, bool]]:
        try:
            places = await download_places(index, host)
        except Unusable as error:
            found.problems.append(
                f"{PREFIX}{name} may lack its download hosts, which {index.url} did not tell: {error}. "
                f"The operator can list them under registries.{name}.downloads in config.yaml."
            )
            return []
        # Only the index's own service gets the login.
        own = [place for place in places if (place.scheme, place.target) == (index.scheme, index.target)]
        others = [(place, await vouches_for(index, place)) for place in places if place not in own]
        return [*((replace(place, login=index.login), True) for place in own), *others]

    for places in await asyncio.gather(*map(add_downloads, settings.indexes)):
        found.places += places
    return found


async def _settings(name: str, preset: Preset, host: Host) -> Settings:
    client = _CLIENTS.get(name)
    if preset.urls:
        login = _login(preset, host)
        indexes = tuple(replace(Index.parse(url), login=login) for url in preset.urls)
        settings: Settings = client.from_indexes(indexes) if client else Settings(indexes)
    elif client:
        settings = await client.from_host(host)
    else:
        raise Unusable("it has no 'urls'")
    for index in settings.indexes:
        if index.login and not _HEADER_VALUE.fullmatch(index.login.get_secret_value()):
            raise Unusable(f"the login for {index.url} holds characters that no header can carry")
    return settings


def _login(preset: Preset, host: Host) -> SecretStr | None:
    if preset.login is None:
        return None
    if not (value := host.environment.get(preset.login.env, "").strip()):
        raise Unusable(f"its login is to come from {preset.login.env}, which is not set on the host")
    return SecretStr(f"Bearer {value}") if preset.login.user is None else basic(preset.login.user, value)


def _endpoint(place: Index, named: bool) -> Endpoint:
    to = place.target if named and place.guest_target != place.target else None
    return Endpoint(place.guest_target, (place.path,), named, place.login is not None, to)


def _below(place: Index) -> PathPattern:
    return PathPattern.parse(literal_pattern(place.path) + "**")
