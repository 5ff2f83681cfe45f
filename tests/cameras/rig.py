"""Real parts on loopback: RTSP servers, a Mosquitto broker, and om-cameras itself, which is found on PATH."""

import collections
import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from tap import cleanup

ROOT = Path(__file__).resolve().parents[2]
# The clip of server.py, in pixels of a 320x240 frame.
CLIP_FRAMES, FIRST_CENTRE, STEP = 20, 110, 5
DOOR = "count.lines=door:0.5,0.9,0.5,0.1"
PATIENCE = 90
# For programs that need none of our elements, and could not load them from a sanitized build.
WITHOUT_OM = os.environ | {"GST_PLUGIN_PATH": "", "GST_REGISTRY": os.environ["GST_REGISTRY"] + ".plain"}
# Only the slow unwinder sees the callers that leaks.txt names.
os.environ["LSAN_OPTIONS"] = (
    f"suppressions={ROOT}/tests/cameras/leaks.txt:print_suppressions=0:"
    "fast_unwind_on_malloc=0:malloc_context_size=10"
)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def spawn(command, **options):
    """The process and its children are killed when the test ends."""
    process = subprocess.Popen(command, start_new_session=True, **options)
    cleanup.callback(kill, process)
    return process


def kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def launch(line, environment=WITHOUT_OM):
    """Returns: the pipeline's standard output."""
    return subprocess.check_output(["gst-launch-1.0", "-q", *line.split()], env=environment, timeout=PATIENCE)


def follow(stream, take):
    def pump():
        for line in stream:
            take(line)

    thread = threading.Thread(target=pump, daemon=True)
    thread.start()
    return thread


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def make_certificate(path, address="127.0.0.1"):
    """Self-signed, as a camera's is. Returns: its path."""
    key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {path}.key"
    command = f"openssl req -x509 {key} -subj /CN={path} -addext subjectAltName=IP:{address} -out {path}"
    subprocess.run(command.split(), check=True, capture_output=True)
    return path


class Server:
    def __init__(self, *names, rate=15, login=(), udp=False, certificate=None):
        self.names, self.port = names, 0
        self.arguments = [f"--rate={rate}", *(["--login", *login] if login else []), *["--udp"] * udp, *names]
        self.arguments += [f"--certificate={certificate}"] if certificate else []
        self.scheme = "rtsps" if certificate else "rtsp"
        self.start()

    def start(self, launcher=()):
        command = [*launcher, Path(__file__).with_name("server.py"), f"--port={self.port}", *self.arguments]
        self.process = spawn(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=WITHOUT_OM
        )
        self.port = int(self.process.stdout.readline())

    def set_mode(self, name, mode):
        print(name, mode, file=self.process.stdin, flush=True)

    def uri(self, name):
        return f"{self.scheme}://127.0.0.1:{self.port}/{name}"

    def sections(self, *keys):
        return "".join("\n".join([f"[camera {n}]", f"uri={self.uri(n)}", *keys, ""]) for n in self.names)


class Results:
    """Published frames, by stream. Each gains `seen`, the time at which it came."""

    def __init__(self):
        self.frames = collections.defaultdict(list)

    def take(self, line):
        frame = json.loads(line) | {"seen": time.time()}
        self.frames[frame["stream"]].append(frame)

    def wait_for_more(self, names, count):
        goals = {name: len(self.frames[name]) + count for name in names}
        wait_for(lambda: all(len(self.frames[name]) >= goal for name, goal in goals.items()))


def start_mosquitto():
    """With the mosquitto.conf of this folder."""
    program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
    return spawn([program, "-c", "mosquitto.conf"], stderr=subprocess.DEVNULL)


class Broker(Results):
    """With a subscriber whose session outlasts a restart of the broker."""

    def __init__(self):
        super().__init__()
        self.port, self.topics = free_port(), set()
        self.uri = f"mqtt://127.0.0.1:{self.port}"
        Path("mosquitto.conf").write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\npersistence true\nuser root\n"
            "max_queued_messages 0\nlog_dest none\n"
        )
        self.start()
        subscriber = f"mosquitto_sub -h 127.0.0.1 -p {self.port} -c -i rig -q 1 -t #".split()
        wait_for(lambda: subprocess.run([*subscriber, "-E"], capture_output=True).returncode == 0)
        follow(spawn([*subscriber, "-F", "%t\t%p"], stdout=subprocess.PIPE, text=True).stdout, self.take)

    def start(self):
        self.process = start_mosquitto()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def take(self, line):
        topic, payload = line.split("\t", 1)
        self.topics.add(topic)
        super().take(payload)


class Cameras(Results):
    def __init__(self, text, *options, path="cameras.conf"):
        super().__init__()
        self.path, self.log = Path(path), []
        self.path.write_text(text)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = spawn(["om-cameras", "--metrics=0", *options, path], **pipes)
        self.readers = [follow(self.process.stdout, self.take), follow(self.process.stderr, self.log.append)]
        cleanup.push(self.show_log_on_failure)
        self.port = int(self.wait_for_log(r"metrics are at http://127\.0\.0\.1:(\d+)/metrics")[1])
        self.wait_for_log("running")

    def show_log_on_failure(self, failure, *_):
        if failure:
            sys.stderr.writelines(self.log)

    def wait_for_log(self, pattern, since=0):
        def find():
            alive = self.readers[1].is_alive()
            found = re.search(pattern, "".join(self.log[since:]))
            assert found or alive, "om-cameras has ended"
            return found

        return wait_for(find)

    def reload(self, text, saying="running"):
        since = len(self.log)
        self.path.write_text(text)
        self.process.send_signal(signal.SIGHUP)
        self.wait_for_log(saying, since)

    def request(self, method="GET", path="/metrics"):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metric(self, name):
        """By camera, summed over any further labels."""
        values = collections.Counter()
        for camera, value in re.findall(rf'^{name}{{camera="([^"]*)".*}} (\S+)$', self.request()[1], re.M):
            values[camera] += float(value)
        return values

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0
        for reader in self.readers:
            reader.join()
        assert all(line.startswith("om-cameras: ") for line in self.log)


def write_spot_model():
    """Returns: the start of a key file that runs it."""
    subprocess.run(["spot-model", "spot.om"], check=True)
    Path("spot.labels").write_text("square\n")
    Path("spot.modelinfo").write_text("[modelinfo]\nversion=1.0\nfamily=yolov8\nfit=stretch\n")
    return "[defaults]\ninfer.model=spot.om\n"


def clip_index(frame):
    x, _, width, _ = frame["objects"][0]["box"]
    return round(((x + width / 2) * 320 / frame["width"] - FIRST_CENTRE) / STEP)
