"""Every error that Phrasebar raises on purpose. Each message is one line that names the cause."""


class PhrasebarError(Exception):
    """Something that the user or the operator can put right."""


class CorpusError(PhrasebarError):
    """Text or a table that cannot be read."""


class ModelError(PhrasebarError):
    """A model or ARPA file that is damaged, or from a later release."""


class PolicyError(PhrasebarError):
    """A policy that must not be served."""


class LogError(PhrasebarError):
    """An archive or log that cannot be read."""


class ConfigError(PhrasebarError):
    """Options that are unusable or unsafe."""


class TokenError(PhrasebarError):
    """A caller's token that is missing, forged or expired. The message never quotes it."""


class StoreError(PhrasebarError):
    """Redis is away, stalled or full. Trying again is safe."""


class ConflictError(PhrasebarError):
    """Another process got there first."""
