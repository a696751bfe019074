"""Prints "ready", then the name of each signal that arrives, until its input ends."""

import os
import select
import signal

received, notice = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(notice)
for name in ("TERM", "INT", "USR1", "USR2", "TSTP", "CONT"):
    signal.signal(signal.Signals[f"SIG{name}"], lambda *_: None)
os.write(1, b"ready\n")
while received in select.select([0, received], [], [])[0]:
    for number in os.read(received, 100):
        os.write(1, f"{signal.Signals(number).name}\n".encode())
os.read(0, 1)
