"""A runtime over HTTP: JSON routes, event streams, an AG-UI endpoint and the inbox page."""

import importlib.util as _util

if not all(map(_util.find_spec, ("starlette", "hypercorn", "ag_ui"))):
    raise ImportError("actors.http needs its extra: pip install 'trio-actors[http]'")

from ._access import Action, Authorize
from ._app import app
from ._serve import serve
from ._token import Token
from ._users import Users

__all__ = ["Action", "Authorize", "Token", "Users", "app", "serve"]
