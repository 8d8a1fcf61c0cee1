ARG TOOLS
FROM ${TOOLS}

COPY agent /opt/replaybox/agent
# The root is read-only and the home folder differs per run, so the agent writes passwd on a
# mount of its own. Podman would mount its own file there, unless the one beneath names the user.
# It also copies /run to a tmpfs, where nothing may be writable. /root is emptied so that a project
# below it can be mounted over.
RUN python3 -m compileall -q --invalidation-mode unchecked-hash /opt/replaybox/agent \
    && chmod -R a+rX /opt/replaybox \
    && find /root -mindepth 1 -delete \
    && echo 'user:x:1000:' >> /etc/group \
    && mv /etc/passwd /etc/passwd.image \
    && mkdir -p /run/replaybox-user /run/lock \
    && chmod 755 /run/lock \
    && echo 'user:x:1000:1000::/:/bin/bash' | cat /etc/passwd.image - > /run/replaybox-user/passwd \
    && ln -s /run/replaybox-user/passwd /etc/passwd

# A new volume takes this folder's owner, who is not the replay's user.
COPY fetcher /opt/replaybox/fetcher
RUN chmod -R a+rX /opt/replaybox/fetcher && install -d -o 1001 -g 1001 /opt/replaybox-tools

# Wheels do not keep modes.
COPY standins /opt/replaybox/standins
RUN chmod -R 755 /opt/replaybox/standins
