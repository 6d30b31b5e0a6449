"""Programs that are copied into the sandbox, as the package `_tutti`, and run there.

They cannot import the platform. Even parsing a project happens here, where a monstrous file meets a limit.
"""
