#!/usr/bin/python3
"""Cameras on loopback: one gst-rtsp-server that loops a pre-encoded H.264 clip of a square moving right.

It prints its port, and then obeys lines of `NAME healthy|large|corrupt` until its input closes.
"""

import argparse
import itertools
import os
import random
import sys
import threading

import gi
import numpy as np
from rig import CLIP_FRAMES, FIRST_CENTRE, STEP

gi.require_version("Gst", "1.0")
gi.require_version("GstRtsp", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import Gio, GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

H264 = "video/x-h264,stream-format=byte-stream,alignment=au"
KEY_INTERVAL = 5


def encode(scale):
    pipeline = Gst.parse_launch(
        f"appsrc name=in format=time ! video/x-raw,format=GRAY8,width={320 * scale},height={240 * scale},"
        "framerate=25/1 ! videoconvert ! video/x-raw,format=I420 ! x264enc tune=zerolatency threads=1 "
        f"speed-preset=ultrafast key-int-max={KEY_INTERVAL} ! {H264} ! appsink name=out sync=false"
    )
    pipeline.set_state(Gst.State.PLAYING)
    units = []
    for index in range(CLIP_FRAMES):
        picture = np.zeros((240, 320), np.uint8)
        centre = FIRST_CENTRE + STEP * index
        picture[100:140, centre - 20 : centre + 20] = 255
        buffer = Gst.Buffer.new_wrapped(picture.repeat(scale, 0).repeat(scale, 1).tobytes())
        buffer.pts = index * Gst.SECOND // 25
        pipeline.get_by_name("in").emit("push-buffer", buffer)
        unit = pipeline.get_by_name("out").emit("pull-sample").get_buffer()
        units.append(unit.extract_dup(0, unit.get_size()))
    pipeline.set_state(Gst.State.NULL)
    return units


def damage(unit, chance):
    spoilt = bytearray(unit)
    for _ in range(len(unit) // 8 + 1):
        spoilt[chance.randrange(5, len(unit))] = chance.randrange(256)
    return bytes(spoilt)


def play(_factory, media, name):
    numbers, chance, mode = itertools.count(), random.Random(1), "healthy"

    def feed(source, _length):
        nonlocal mode
        number = next(numbers)
        if number % KEY_INTERVAL == 0:
            mode = modes.get(name, "healthy")
        unit = (large if mode == "large" else small)[number % CLIP_FRAMES]
        buffer = Gst.Buffer.new_wrapped(damage(unit, chance) if mode == "corrupt" else unit)
        buffer.pts = buffer.dts = round(number * Gst.SECOND / options.rate)
        source.emit("push-buffer", buffer)

    media.get_element().get_by_name("feed").connect("need-data", feed)


def require_login(server, login):
    token = GstRtspServer.RTSPToken()
    token.set_string("media.factory.role", "user")
    auth = GstRtspServer.RTSPAuth()
    auth.add_basic(GstRtspServer.RTSPAuth.make_basic(*login), token)
    server.set_auth(auth)


def require_tls(server, path):
    anyone = GstRtspServer.RTSPToken()
    anyone.set_string("media.factory.role", "user")
    auth = GstRtspServer.RTSPAuth()
    auth.set_default_token(anyone)
    auth.set_tls_certificate(Gio.TlsCertificate.new_from_files(path, f"{path}.key"))
    server.set_auth(auth)


def make_factory(name):
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(f"( appsrc name=feed format=time caps={H264} ! rtph264pay name=pay0 )")
    factory.set_protocols(GstRtsp.RTSPLowerTrans.UDP if options.udp else GstRtsp.RTSPLowerTrans.TCP)
    factory.set_address_pool(loopback)
    role = "user,media.factory.access=true,media.factory.construct=true"
    factory.add_role_from_structure(Gst.Structure.new_from_string(role))
    factory.connect("media-configure", play, name)
    return factory


def obey():
    for line in sys.stdin:
        name, modes[name] = line.split()
    os._exit(0)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", default="0")
parser.add_argument("--rate", type=float, default=15)
parser.add_argument("--login", nargs=2)
parser.add_argument("--certificate", help="serve TLS with this PEM file, and its key in FILE.key")
parser.add_argument("--udp", action="store_true", help="offer UDP alone, and not TCP")
parser.add_argument("names", nargs="+")
options = parser.parse_args()

Gst.init(None)
small, large, modes = encode(1), encode(2), {}
# Without this its UDP sockets would listen on every address.
loopback = GstRtspServer.RTSPAddressPool()
loopback.add_range("127.0.0.1", "127.0.0.1", 20000, 30000, 0)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=options.port, backlog=64)
if options.login:
    require_login(server, options.login)
elif options.certificate:
    require_tls(server, options.certificate)
for camera in options.names:
    server.get_mount_points().add_factory(f"/{camera}", make_factory(camera))
assert server.attach()
print(server.get_bound_port(), flush=True)
threading.Thread(target=obey).start()
GLib.MainLoop().run()
