"""Random numbers that lie evenly: Sobol's first two dimensions, shuffled and scrambled for each
use as Burley describes. They are a function of the pixel, so threads share no generator."""

from nameframe_core.runtimes.builtin.vectors import inner


@inner
def hashed(value: int) -> int:
    value = (value ^ value >> 16) * 0x21F0AAAD & 0xFFFFFFFF
    value = (value ^ value >> 15) * 0x735A2D97 & 0xFFFFFFFF
    return value ^ value >> 15


@inner
def _reversed(bits: int) -> int:
    bits = (bits & 0x5555) << 1 | bits >> 1 & 0x5555
    bits = (bits & 0x3333) << 2 | bits >> 2 & 0x3333
    bits = (bits & 0x0F0F) << 4 | bits >> 4 & 0x0F0F
    return (bits & 0xFF) << 8 | bits >> 8 & 0xFF


@inner
def _scrambled(bits: int, seed: int) -> int:
    """Each of the 16 bits is flipped by those below it, and then their order is reversed."""
    bits = (bits ^ bits * 0xADEA) + seed & 0xFFFF
    bits = bits * (seed >> 16 | 1) & 0xFFFF
    bits = (bits ^ bits * 0x6C56) & 0xFFFF
    return _reversed((bits ^ bits * 0x2864) & 0xFFFF)


@inner
def sobol_pair(number: int, seed: int) -> tuple[float, float]:
    seed = hashed(seed & 0xFFFFFFFF)
    first = _scrambled(_reversed(number), seed)
    second = first ^ (first & 0xAAAA) >> 1
    second ^= (second & 0xCCCC) >> 2
    second ^= (second & 0xF0F0) >> 4
    second ^= (second & 0xFF00) >> 8
    first, second = _scrambled(first, hashed(seed ^ 1)), _scrambled(second, hashed(seed ^ 2))
    return (first + 0.5) / 0x10000, (second + 0.5) / 0x10000
