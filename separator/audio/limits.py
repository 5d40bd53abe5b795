"""The largest takes that are accepted."""

from separator.errors import InputError

MOST_CHANNELS = 64
RATES = range(1_000, 384_001)
MOST_HOURS = 24


def check_limits(channels: int, rate: int, samples: int) -> None:
    """Raise `InputError` for audio past a limit."""
    if channels > MOST_CHANNELS:
        raise InputError(f"has {channels} channels, and the limit is {MOST_CHANNELS}; give fewer tracks")
    if rate not in RATES:
        raise InputError(f"has a rate of {rate} Hz, outside {RATES[0]} to {RATES[-1]} Hz; resample it")
    if samples > MOST_HOURS * 3600 * rate:
        raise InputError(
            f"lasts {samples / rate / 3600:.1f} hours, and the limit is {MOST_HOURS}; cut it into parts"
        )
