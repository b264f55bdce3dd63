"""The manual's walk-through, and the shipped meta-policies on the programs that they are for."""

import os
import re
import shutil
import signal

import pytest

from benchmarks.harness.debian import debian_program
from benchmarks.harness.servers import free_port
from tests.support.paths import ASC, CHECKOUT
from tests.support.processes import eventually
from tests.support.requirements import need


@pytest.mark.slow
def test_the_nginx_walk_through(lab, user):
    need("curl")
    page = (CHECKOUT / "docs/guides/nginx.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).replace("8080", str(free_port()))
    directory, tools = lab.workspace(user), lab.workspace()
    shutil.copy(debian_program("nginx"), tools)
    environment = {
        "PATH": f"{tools}:{ASC.parent}:/usr/bin:/bin",
        "ASC_HOME": str(directory / "store"),
    }
    if lab.run(ASC, "--version", user=user).status:
        pytest.skip("needs a checkout that every user can read")
    pid_file = directory / "logs/nginx.pid"
    with (lab / "output").open("w+") as output:
        try:
            options = {"user": user, "cwd": directory, "env": environment}
            with lab.start("sh", "-ec", script, stdout=output, stderr=output, **options) as shell:
                status = shell.wait()
            eventually(lambda: status or not pid_file.exists())
        finally:
            if pid_file.exists():
                os.kill(int(pid_file.read_text()), signal.SIGTERM)
    text = (lab / "output").read_text()
    assert status == 0, text
    assert re.search(r"^hello\n.*^news\n.*Forbidden.*next step.*Forbidden", text, re.S | re.M), text
    for line in page.rpartition("has the reason:\n\n```\n")[2].partition("```")[0].splitlines():
        assert line.replace("/tmp/try", str(directory)) in text
    assert (directory / "policy.yaml").read_text().splitlines()[2] == "  open: [path]"

    # The mistake is a real one.
    helpers = script[script.index("options=") : script.index("cat > policy")]
    leak = f"{helpers}nginx $options; get /leak/; nginx $options -s quit"
    assert lab.check("sh", "-c", leak, **options) == "secret\n"


def in_debians_layout(lab, script):
    """Its own /etc, /var, /run and network."""
    kept = ("passwd", "group", "nsswitch.conf", "ld.so.cache", "ssl")
    sandbox = [need("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid"]
    sandbox += ["--proc", "/proc", "--tmpfs", "/etc", "--tmpfs", "/var", "--tmpfs", "/run"]
    sandbox += [word for name in kept for word in ("--ro-bind", f"/etc/{name}", f"/etc/{name}")]
    return lab.check(*sandbox, "--die-with-parent", "--cap-add", "ALL", "sh", "-ec", script)


def hardened_with(lab, name, program):
    original = shutil.copy(debian_program(program), lab / program)
    lab.use_own_store().check(ASC, "install", "--meta", name, original)
    return original, lab / f"{program}.asc"


@pytest.mark.slow
def test_nginx(lab, root):
    script = """
    mkdir -p /etc/nginx/conf.d /var/www/html /var/log/nginx /var/lib/nginx /var/private
    echo hello > /var/www/html/index.html; echo secret > /var/private/index.html
    echo 'user www-data; pid /run/nginx.pid; error_log /var/log/nginx/error.log; events {}
          http { include /etc/nginx/conf.d/*.conf; }' > /etc/nginx/nginx.conf
    echo 'server { listen 127.0.0.1:80; root /var/www/html;
          location /leak/ { alias /var/private/; }
          location /up { proxy_pass http://127.0.0.1/; } }' > /etc/nginx/conf.d/site.conf
    status() { curl -s --noproxy '*' -o /dev/null -w '%{http_code} ' "$@"; }
    NGINX -t -q; NGINX; NGINX -s reload; NGINX -s reopen
    status 127.0.0.1/; status 127.0.0.1/leak/
    head -c 100000 /dev/zero | status --data-binary @- 127.0.0.1/up
    NGINX -s quit; while [ -e /run/nginx.pid ]; do sleep 0.05; done
    """
    need("curl")
    programs = hardened_with(lab, "nginx", "nginx")
    answers = [in_debians_layout(lab, script.replace("NGINX", str(path))) for path in programs]
    assert answers == ["200 200 405 ", "200 403 502 "]
    assert [event["target"] for event in lab.events()] == [
        "/var/private/index.html",
        "127.0.0.1:80",
    ]


@pytest.mark.slow
def test_redis(lab, root):
    script = """
    mkdir -p /etc/redis /var/lib/redis /var/log/redis /run/redis /var/spool/cron
    printf '%s\n' 'bind 127.0.0.1' 'daemonize yes' 'dir /var/lib/redis' 'appendonly yes' \
        'pidfile /run/redis/redis-server.pid' 'logfile /var/log/redis/redis-server.log' \
        'unixsocket /run/redis/redis-server.sock' 'unixsocketperm 700' \
        'enable-protected-configs yes' > /etc/redis/redis.conf
    await() { until eval "$1"; do sleep 0.05; done; }
    idle() { await '! redis-cli info persistence | grep -q in_progress:1'; }
    start() { REDIS /etc/redis/redis.conf; await 'redis-cli ping 2>&1 | grep -q PONG'; }
    stop() { redis-cli shutdown nosave; await '[ ! -e /run/redis/redis-server.pid ]'; }
    start
    { redis-cli set key value; redis-cli bgsave; idle; redis-cli bgrewriteaof; idle; } >/dev/null
    stop
    start; redis-cli get key; ls /var/lib/redis
    { redis-cli config set dir /var/spool/cron; redis-cli save; stop; } >/dev/null
    ls /var/spool/cron
    """
    need("redis-cli")
    programs = hardened_with(lab, "redis", "redis-server")
    answers = [in_debians_layout(lab, script.replace("REDIS", str(path))) for path in programs]
    kept = "value\nappendonlydir\ndump.rdb\n"
    assert answers == [f"{kept}dump.rdb\n", kept]
    assert {event["target"].rpartition("/")[0] for event in lab.events()} == {"/var/spool/cron"}


@pytest.mark.parametrize("name", ["gzip", "xz"])
def test_a_compression_tool(lab, name):
    if not lab.directory.is_relative_to("/tmp"):
        pytest.skip("needs its temporary directory in /tmp")
    original, hardened = hardened_with(lab, "gzip", name)
    text = lab.write("notes/text", "some text\n" * 99)
    lab.check(hardened, text)
    lab.check(hardened, "-d", *text.parent.iterdir())
    assert (text.read_text(), lab.events()) == ("some text\n" * 99, [])
    assert [lab.run(p, "-c", "/etc/debian_version").status for p in (original, hardened)] == [0, 1]
