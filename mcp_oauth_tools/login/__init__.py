"""Getting a login, moving to a key, and logging out."""

from .. import same_version

same_version.require()
