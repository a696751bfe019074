"""Prints "ready", then the name of each signal that arrives, until its input ends."""

import os
import select
import signal

received, notice = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(notice)
for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
    signal.signal(number, lambda *_: None)
print("ready", flush=True)
while received in select.select([0, received], [], [])[0]:
    for number in os.read(received, 100):
        print(signal.Signals(number).name, flush=True)
