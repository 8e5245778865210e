"""A plugin whose algorithm `crash:where=advance,how=exit` goes wrong in the way that it is told."""

import bmexplore as bm


class OwnError(Exception):
    """Its constructor needs two arguments, so it cannot be unpickled."""

    def __init__(self, what, where):
        super().__init__(f"{what} in {where}")


class OwnStop(BaseException):
    pass


def crash_if(rule, place):
    if rule.where != place:
        return
    if rule.how == "exit":
        raise SystemExit(0)
    if rule.how == "stop":
        raise OwnStop(f"stopped in {place}")
    raise OwnError("trouble", place)


class CrashingMove(bm.Move):
    def __init__(self, rule):
        self.rule = rule

    def start(self, rng):
        crash_if(self.rule, "start")
        return rng

    def advance(self, state, spins, steps):
        crash_if(self.rule, "advance")
        return bm.Work(steps, steps, steps)


class CrashingRule(bm.UpdateRule):
    name = "crashing"
    where: str = "build"
    how: str = "exit"

    def build(self, model):
        crash_if(self, "build")
        return CrashingMove(self)


class Crash(bm.NamedAlgorithm):
    name = "crash"
    where: str
    how: str

    def moves(self, model):
        return [CrashingRule(where=self.where, how=self.how)]


@bm.hookimpl
def register_update_rules():
    return [CrashingRule]


@bm.hookimpl
def register_algorithms():
    return [Crash]
