"""Writes camera files from the formats' descriptions, independently of the Rust code."""

import struct

import numpy as np

TRIGGER = 1_600_000_000 << 32


def pack(samples, bits):
    columns = (samples.reshape(-1, 1).astype(np.uint32) >> np.arange(bits - 1, -1, -1)) & 1
    return np.packbits(columns.astype(np.uint8)).tobytes()


def cine(path, frames, bits=12, packed=False, times=None, trigger=TRIGGER, first=0, notes=(), **settings):
    count, height, width = frames.shape[:3]
    setup = bytearray(10412)
    setup[140:144] = b"ST" + struct.pack("<H", len(setup))
    fields = {"flip_h": (756, "<I"), "flip_v": (760, "<I"), "rate": (768, "<I"), "decimation": (10388, "<f")}
    for name, value in {"rate": 1000, **settings}.items():
        struct.pack_into(fields[name][1], setup, fields[name][0], value)
    struct.pack_into("<I", setup, 896, bits)
    blocks = b""
    if times is not None:
        stamps = [TRIGGER + round(time * 2**32) | 1 for time in times]
        blocks = struct.pack(f"<IHH{count}Q", 8 + 8 * count, 1002, 0, *stamps)

    if packed:
        payloads = [pack(frame, bits) for frame in frames]
    else:
        stored = frames[..., ::-1] if frames.ndim == 4 else frames
        payloads = [frame[::-1].astype("u1" if bits == 8 else "<u2").tobytes() for frame in stored]
    pixel_bits = (8 if bits == 8 else 16) * (3 if frames.ndim == 4 else 1)
    packing = {10: 256, 12: 1024}[bits] if packed else 0
    bitmap = struct.pack("<IiiHHII16x", 40, width, height, 1, pixel_bits, packing, len(payloads[0]))
    table_at = 84 + len(setup) + len(blocks)
    header = b"CI" + struct.pack("<HHHiIiIIIIQ", 44, 0, 1, first, count, first, count, 44, 84, table_at, trigger)
    images, offsets = b"", []
    for payload, note in zip(payloads, [*notes, *[8] * count], strict=False):
        offsets.append(table_at + 8 * count + len(images))
        images += struct.pack(f"<I{note - 8}xI", note, len(payload)) + payload
    path.write_bytes(header + bitmap + setup + blocks + struct.pack(f"<{count}Q", *offsets) + images)
    return offsets


def photron(path, frames, stored_bits, bits, side="Lower", step=1):
    count, height, width = frames.shape
    samples = frames << (stored_bits - bits) if side == "Higher" else frames
    path.write_bytes(pack(samples, 12) if stored_bits == 12 else samples.astype(f"<u{stored_bits // 8}").tobytes())
    fields = {
        "Record Rate(fps)": 20000,
        "Shutter Speed(s)": "1/100000",
        "Total Frame": count,
        "Start Frame": -4,
        "Save Step": step,
        "Image Width": width,
        "Image Height": height,
        "Color Bit": stored_bits,
        "File Format": "MRaw",
        "EffectiveBit Depth": bits,
        "EffectiveBit Side": side,
        "Comment Text": "5 µs",
    }
    lines = ["#Camera Information Header", *(f"{key} : {value}" for key, value in fields.items())]
    path.with_suffix(".cih").write_bytes("\r\n".join(lines).encode("latin-1"))


def norpix(path, frames, bits=16, version=5, times_us=None):
    count, height, width = frames.shape[:3]
    header, size = bytearray(8192 if version >= 5 else 1024), frames[0].nbytes
    struct.pack_into("<I24xII", header, 0, 0xFEED, version, 1024)
    stored, kind = 8 * size // (height * width), 200 if frames.ndim == 4 else 100
    struct.pack_into("<9Id", header, 548, width, height, stored, bits, size, kind, count, 0, size + 24, 10)
    blocks = []
    for frame, time in zip(frames, range(count) if times_us is None else times_us, strict=True):
        seconds, rest = divmod(1_600_000_000_999_000 + time, 10**6)
        stamp = struct.pack("<IHH16x", seconds, rest // 1000, rest % 1000 if version >= 5 else 0xFFFF)
        blocks.append((frame[..., ::-1] if frames.ndim == 4 else frame).tobytes() + stamp)
    path.write_bytes(header + b"".join(blocks))
