"""The errors of this package."""


class ImageError(Exception):
    """The images could not be built. The message names the cause and the fix."""


class ProgramFailed(ImageError):
    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said  # the end of its stderr
