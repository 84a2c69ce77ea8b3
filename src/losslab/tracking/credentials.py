"""Whether the user is logged in to W&B."""

import wandb
from wandb.sdk.lib import wbauth


def has_credentials() -> bool:
    """Look where the client looks. Unlike `wandb.login`, this never rewrites the user's settings file."""
    host = wandb.setup().settings.base_url
    return wbauth.authenticate_session(host=host, source="losslab", prompt=False) is not None
