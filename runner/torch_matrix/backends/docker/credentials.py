"""Reads the user's registry logins, and goes without those whose helper program fails."""

from typing import Any

from docker.auth import AuthConfig

from torch_matrix.util.logs import logger


class Credentials(AuthConfig):
    """Docker Desktop leaves `credsStore` behind, and most builds need no login at all."""

    def resolve_authconfig(self, registry: str | None = None) -> Any:
        try:
            return super().resolve_authconfig(registry)
        except Exception as error:  # A helper's failures come in many classes.
            logger.debug("A credential helper failed: %s", type(error).__name__)
            return AuthConfig({"auths": self.auths}).resolve_authconfig(registry)

    def get_all_credentials(self) -> Any:
        try:
            found = super().get_all_credentials()  # type: ignore[no-untyped-call]
        except Exception as error:
            logger.debug("The credential store failed: %s", type(error).__name__)
            found = self.auths | {name: self.resolve_authconfig(name) for name in self.cred_helpers}
        return {registry: login for registry, login in found.items() if login}
