"""What an exception asks of the pipeline."""


class Retry(Exception):
    """The cause may pass: wait, then go on from the checkpoint."""


class Reject(Exception):
    """This row or message cannot be handled, though others could."""


class Fatal(Exception):
    """Nothing can be handled."""


class NoSuchColumn(Fatal, KeyError):
    __str__ = Fatal.__str__


class AbsentColumn(Reject, KeyError):
    __str__ = Reject.__str__
