"""The public surface as tables. `root` holds the released folders, and `cli` runs a command."""

import inspect
import json
import re
import tomllib
import warnings
from collections import defaultdict

import tomli_w

import signalry
from released import playing
from signalry import custom, metrics

# Tables whose keys are data, and not names of fields.
_DATA = ("undefined", "outcomes", "picks", "said_for")


def signatures():
    found = {}
    for module in (signalry, metrics, custom):
        for name in module.__all__:
            value, title = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.isclass(value):
                found[title] = _signature(value)
            elif issubclass(value, Exception):
                found[title] = {"bases": dict.fromkeys(_public_bases(value), True)}
            else:
                found[title] = _signature(value)
                found |= {f"{title}.{key}": member for key, member in _members(value)}
    return found


def _public_bases(kind):
    return [base.__name__ for base in kind.__mro__[1:-2]]


def _members(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("signalry")]
    for name in sorted({name for base in own for name in vars(base) if name[0] != "_"}):
        member = getattr(kind, name)
        yield name, _signature(member) if inspect.isfunction(member) else {}


def _signature(function):
    parameters, required = {}, []
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        parameters[one.name] = facts = {"kind": one.kind.name}
        if one.kind <= one.POSITIONAL_OR_KEYWORD:
            facts["place"] = place
        if one.default is not one.empty:
            facts["default"] = repr(one.default)
        elif one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            required.append(one.name)
    return {"parameters": parameters, "required": required}


def commands(cli):
    page = cli("--help")[1]
    names = re.findall(r"^  (\w+)", page.partition("Commands:")[2], re.M)
    return {"signalry": _command(page)} | {name: _command(cli(name, "--help")[1]) for name in names}


def _command(page):
    usage = page.partition("\n\n")[0].partition("[OPTIONS]")[2]
    flags = {}
    for entry in re.split(r"\n  (?=-)", page.partition("Options:")[2].partition("\n\n")[0])[1:]:
        written = re.split(r"\s{2,}", entry)[0].replace(",", "").split()
        default = re.search(r"\[default: ([^];]*)", " ".join(entry.split()))
        facts = {"takes a value": written[-1][0] != "-", "required": "[required]" in entry}
        facts |= {"default": default[1]} if default else {}
        flags |= {flag: facts for flag in written if flag[0] == "-"}
    return {"arguments": re.findall(r"[\w|]+", usage), "flags": flags}


def recipes(root):
    """Each setting under each recipe, and the name of the folder that a sweep gives it."""
    worlds = [{"world": world} for world in ("shapeworld", "birds", "released.own:Points")]
    worlds += [{"world": world, "data": "/data"} for world in ("folder", "table")]
    runs = [{"recipe": name} | world for name in ("fast", "best", "paper") for world in worlds]
    studies = [{"recipe": "fast", "game": game} for game in ("ref", "setref", "concept")]
    studies += [{"recipe": "paper"}, {"recipe": "paper", "agent": "compact"}]
    run = signalry.Run(root / "shapes").config | {"data": "/data", "new_images": 0.5}
    study = signalry.Study(root / "ref-study").config
    study |= {"world": "tangrams", "data": "/data", "seed_games": "/games"}
    return _resolved(root, "train", runs, run) | _resolved(root, "learn", studies, study)


def _resolved(root, command, cases, whole):
    """A dry run tells the value in each case of every setting that any case names."""
    whole = _given({key: whole[key] for key in whole if key not in ("device", "threads")})
    file = root / "recipes.toml"
    file.write_text(tomli_w.dumps({"command": command, "cases": [*cases, whole]}))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of idle settings
        members = signalry.sweep(file, root / "recipes", dry_run=True).runs
    return {
        " ".join([command, *case.values()]): {"folder": member.path, "settings": member.settings}
        for case, member in zip(cases, members[:-1], strict=True)
    }


def _given(table):
    return {k: _given(v) if isinstance(v, dict) else v for k, v in table.items() if v is not None}


def outputs(root, cli):
    """The keys of what each command prints with --json."""
    run, study, served = root / "shapes", root / "ref-study", root / "served-study"
    calls = {
        "train": ["--out", run, "--resume"],
        "eval RUN": [run],
        "analyze": [run, "--group", "seen", "--resamples", 9],
        "acre": [min(root.glob("sweeps/runs/*setref-seed0*")), "--steps", 1],
        "lexicon": [run],
        "lexicon --message": [root / "table", "--message", "1 2"],
        "learn": ["--out", study, "--resume"],
        "eval STUDY": [served],
        "advance": [served],
        "deploy": [served, "full", "full-1"],
        "sweep": [root / "sizes.toml", "--out", root / "sweeps", "--dry-run"],
    }
    found = {}
    for name, arguments in calls.items():
        status, output, errors = cli(name.split()[0], *arguments, "--json")
        assert status == 0, errors
        found[name] = dict.fromkeys(sorted(_keys(json.loads(output))), True)
    return found


def _keys(value, path=""):
    if isinstance(value, list):
        return {key for one in value for key in _keys(one, f"{path}[]")}
    if not isinstance(value, dict) or path.endswith(_DATA):
        return set()
    inner = {f"{path}.{key}".lstrip("."): one for key, one in value.items()}
    return set(inner).union(*(_keys(one, key) for key, one in inner.items()))


def live(root):
    """The default settings of live play; and by route and status, the keys of replies."""
    replies = defaultdict(set)

    def note(reply):
        reply.read()
        is_json = reply.headers.get("content-type") == "application/json" and reply.content
        title = f"{reply.request.method} {reply.url.path} {reply.status_code}"
        replies[title] |= _keys(reply.json()) if is_json else set()

    def serve(name, visitor, **settings):
        def noted(web):
            web.event_hooks["response"].append(note)
            visitor(web)

        playing.visit(root / name, noted, **settings)
        stored = tomllib.loads((root / name / "live" / "settings.toml").read_text())["live"]
        return stored | {"consent": bool(stored["consent"])}

    defaults = {"study": serve("ref-study", _every_route), "run": serve("own", _both_seats)}
    serve("own", lambda web: playing.Player.join(web, "cy").play(), live={"trials": 1})
    routes = {title: dict.fromkeys(sorted(replies[title]), True) for title in sorted(replies)}
    return {"settings": defaults, "routes": routes}


def _both_seats(web):
    for role in ("speaker", "listener"):
        playing.Player.join(web, role, role=role).play(_has_an_answer)


def _has_an_answer(player):
    return player.view["played"] and "accuracy" in player.trial


def _every_route(web):
    for page in ("/", "/researcher", "/api/view", "/api/researcher/overview"):
        web.get(page)
    web.post("/api/join", json={"consent": False})
    player = playing.Player.join(web, "ann").play(lambda one: one.view["played"] == 5)
    player.play(playing.Player.must_speak)
    key, trial = {"Authorization": f"Bearer {player.key}"}, player.trial["id"]
    web.get("/api/view", params={"unless": player.do("view")["stamp"]}, headers=key)
    web.post("/api/say", json={"trial": trial, "message": ""}, headers=key)
    web.post("/api/pick", json={"trial": trial, "picks": [0]}, headers=key)
    web.post("/api/pick", json={"trial": "another", "picks": [0]}, headers=key)
    player.do("leave", {})
    name = playing.ask(web, playing.TOKEN, "researcher/overview")["players"][0]["id"]
    for route, body in {
        "exclude": {"player": name, "excluded": False},
        "deploy": {"system": "full", "version": "seed"},
        "advance": {},
    }.items():
        playing.ask(web, playing.TOKEN, f"researcher/{route}", body)
