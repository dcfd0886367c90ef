"""A log never causes an import: the user names each module again, and that is the permit."""

import shlex
from typing import Any

import msgspec
from msgspec.structs import replace

from pgterm.config.resolve import typed
from pgterm.config.run import RunConfig
from pgterm.config.wrappers import name_in, tidied
from pgterm.errors import UsageError
from pgterm.usercode.imports import Named, ask_again, lives_in_memory

_ARGUMENTS = {"--env": "env", "--wrapper": "wrappers", "--estimator": "estimator"}


class Permit(msgspec.Struct, frozen=True):
    env: str | None = None
    wrappers: tuple[str, ...] = ()
    estimators: tuple[str, ...] = ()

    @classmethod
    def of(cls, config: RunConfig, training: bool = True) -> "Permit":
        """A permit for all that this config imports. Playing its policy needs no estimator."""
        estimators = (config.estimator,) if training and ":" in config.estimator else ()
        return cls(config.env if ":" in config.env else None, tuple(config.wrappers), estimators)

    @classmethod
    def given(cls, env: Any = None, wrappers: Any = None, estimator: Any = None) -> "Permit":
        """A permit for these names, or in Python for the objects themselves."""
        estimators = () if estimator is None else (typed("estimator", estimator),)
        env = None if env is None else typed("env", env)
        return cls(env, tuple(typed("wrappers", wrappers or [])), estimators)

    def imports(self) -> list[tuple[str, str]]:
        """Each `module:name` that it permits, after the flag that names it."""
        pairs = [("--env", self.env or "")]
        pairs += [("--wrapper", name_in(wrapper)) for wrapper in self.wrappers]
        pairs += [("--estimator", name) for name in self.estimators]
        return [(flag, name) for flag, name in pairs if ":" in name]

    def flags(self) -> list[str]:
        return [word for pair in dict.fromkeys(self.imports()) for word in pair]

    def applied_to(self, config: RunConfig, training: bool = True) -> RunConfig:
        """A log's config, with any objects given here. Raises UsageError unless it is permitted."""
        if self.env not in (None, config.env):
            raise UsageError(f"--env {self.env} is not this session's environment, {config.env}")
        own = {*config.wrappers, *map(name_in, config.wrappers)}
        if unknown := set(map(tidied, self.wrappers)) - own:
            listed = " ".join(config.wrappers) or "none"
            raise UsageError(
                f"--wrapper {min(unknown)} is not one of this session's: it has {listed}"
            )
        self.require(Permit.of(config, training))

        objects: list[str] = [name for _, name in self.imports() if isinstance(name, Named)]

        def with_object(name: str) -> str:
            return objects.pop(objects.index(name)) if name in objects else name

        return replace(
            config,
            env=with_object(config.env),
            wrappers=[with_object(wrapper) for wrapper in config.wrappers],
            estimator=with_object(config.estimator),
        )

    def require(self, needed: "Permit") -> None:
        missing = [pair for pair in dict.fromkeys(needed.imports()) if pair not in self.imports()]
        for flag, name in missing:
            if lives_in_memory(name):
                raise ask_again(name, _ARGUMENTS[flag])
        if missing:
            modules = dict.fromkeys(name.partition(":")[0] for _, name in missing)
            raise UsageError(
                f"running this session imports {' and '.join(modules)}: if you trust that, name "
                f"it again with {shlex.join(word for pair in missing for word in pair)}"
            )


NO_IMPORTS = Permit()
