ARG TOOLS
FROM ${TOOLS}

COPY agent /opt/replaybox/agent
# The root is read-only and the home folder differs per run, so the agent writes passwd on a
# mount of its own. /root is emptied so that a project below it can be mounted over.
RUN python3 -m compileall -q --invalidation-mode unchecked-hash /opt/replaybox/agent \
    && chmod -R a+rX /opt/replaybox \
    && find /root -mindepth 1 -delete \
    && echo 'user:x:1000:' >> /etc/group \
    && mv /etc/passwd /etc/passwd.image \
    && ln -s /run/replaybox-user/passwd /etc/passwd

# Wheels do not keep modes.
COPY standins /opt/replaybox/standins
RUN chmod -R 755 /opt/replaybox/standins
