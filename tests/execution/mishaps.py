"""A plugin whose rules hang, or kill their process."""

import os
import signal
import time

from bmexplore import UpdateRule, hookimpl


class Hanging(UpdateRule):
    name = "hanging"

    def build(self, model):
        time.sleep(1000)


class Dying(UpdateRule):
    name = "dying"

    def build(self, model):
        os.kill(os.getpid(), signal.SIGKILL)


@hookimpl
def register_update_rules():
    return [Hanging, Dying]
