"""A real Apache Kafka broker on loopback: one KRaft node, with a plain and a secured listener."""

import subprocess
import uuid
from contextlib import contextmanager

import trustme
from cryptography.hazmat.primitives import serialization as pem
from kafka import KafkaAdminClient

from tests.support.places import ROOT, missing, program
from tests.support.processes import free_port, is_listening, until

JARS = ROOT / ".tools/kafka"
USER, PASSWORD = "desk", "a secret"


class Broker:
    """A Kafka broker that a test can start, stop and create topics on."""

    def __init__(self, folder, properties=""):
        """`properties` are used in place of the usual settings."""
        if not any(JARS.glob("kafka_*.jar")):
            missing("Kafka")
        self._java = [program("java"), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-XX:-UsePerfData", "-cp", f"{JARS}/*"]
        self._folder, self._config = folder, folder / "server.properties"
        self.address, self.secure_address, controller = (
            f"127.0.0.1:{free_port()}" for _ in range(3)
        )
        self.authority = folder / "ca.pem"
        issuer = trustme.CA()
        issuer.cert_pem.write_to_path(self.authority)
        issued = issuer.issue_cert("127.0.0.1")
        (folder / "key.pem").write_bytes(_pkcs8(issued) + issued.cert_chain_pems[0].bytes())
        listeners = f"PLAIN://{self.address},SECURE://{self.secure_address}"
        login = "org.apache.kafka.common.security.plain.PlainLoginModule"
        self._config.write_text(f"""
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAIN
listeners={listeners},CONTROLLER://{controller}
advertised.listeners={listeners}
listener.security.protocol.map=PLAIN:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.secure.plain.sasl.jaas.config={login} required user_{USER}="{PASSWORD}";
ssl.keystore.type=PEM
ssl.keystore.location={folder}/key.pem
log.dirs={folder}/data
num.partitions=4
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=2097152
""")
        if properties:
            self._config.write_text(properties)
        storage = ["kafka.tools.StorageTool", "format", "-t", "HeadsmithTestCluster1A"]
        subprocess.run([*self._java, *storage, "-c", self._config], check=True)

    def start(self):
        with (self._folder / "log").open("a") as log:
            command = [*self._java, "kafka.Kafka", self._config]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        until(self._is_listening)

    def stop(self, *, kill=False):
        self._process.kill() if kill else self._process.terminate()
        self._process.wait()

    def new_topic(self, configs=None):
        name = f"events-{uuid.uuid4().hex[:8]}"
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            admin.create_topics(
                {name: {"num_partitions": 4, "replication_factor": 1, "configs": configs or {}}}
            )
        return name

    def flags(self, topic):
        return "--kafka", self.address, "--kafka-topic", topic

    def _is_listening(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        host, port = self.address.split(":")
        return is_listening(int(port), host)


@contextmanager
def broker(folder, properties="", address=""):
    running = Broker(folder, properties)
    running.address = address or running.address
    try:
        running.start()
        yield running
    finally:
        running.stop(kill=True)


def _pkcs8(issued):
    """The private key as PKCS #8, the only form that Kafka reads."""
    key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
