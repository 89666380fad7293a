import socket
import threading
from contextlib import suppress

import pytest
from sqlalchemy import make_url

from kithrec.settings import Settings
from kithrec.store.backends import postgres
from kithrec.store.errors import StoreUnavailable
from kithrec.store.records import TRUST
from kithrec.store.store import Store
from tests.databases import fresh_settings, needs_postgres
from tests.stores import put_trust

pytestmark = needs_postgres


class TcpProxy:
    """A proxy between the store and the server, which can close its connections or drop their data."""

    def __init__(self, server):
        self.server, self.is_dropping_data, self.sockets = server, False, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self.accept_connections, daemon=True).start()

    def accept_connections(self):
        with suppress(OSError):
            while True:
                client, upstream = self.listener.accept()[0], socket.create_connection(self.server)
                self.sockets += [client, upstream]
                for sockets in ((client, upstream), (upstream, client)):
                    threading.Thread(target=self.forward_data, args=sockets, daemon=True).start()

    def forward_data(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if not self.is_dropping_data:
                    target.sendall(data)

    def close_connections(self):
        while self.sockets:
            with self.sockets.pop() as each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def proxied_store(tmp_path, monkeypatch):
    monkeypatch.setattr(postgres, "QUERY_TIMEOUT_SECONDS", 1)
    with fresh_settings("postgresql", tmp_path) as settings:
        url = make_url(settings.database_url.get_secret_value())
        if not url.host:
            pytest.skip("the server is not reached by TCP")
        proxy = TcpProxy((url.host, url.port or 5432))
        url = url.set(host="127.0.0.1", port=proxy.listener.getsockname()[1])
        with (
            proxy.listener,
            Store.open(Settings(home=tmp_path, database_url=url.render_as_string(hide_password=False))) as store,
        ):
            yield store, proxy
        proxy.close_connections()


def test_connections_closed_while_idle_are_replaced_without_an_error(proxied_store):
    store, proxy = proxied_store
    put_trust(store, [("ana", "bo")])
    head = store.read_head()
    proxy.close_connections()
    assert store.read_head() == head
    assert put_trust(store, [("ana", "cy")]).changed == 1


def test_a_connection_lost_during_a_write_stores_nothing(proxied_store):
    store, proxy = proxied_store
    with pytest.raises(StoreUnavailable), store.writing() as writer:
        writer.put_rows(TRUST, [("ana", "bo")])
        proxy.close_connections()
    assert store.read_user_record("ana").lists["trusts"] == []


def test_a_query_to_an_unresponsive_server_times_out_and_the_next_reconnects(proxied_store):
    store, proxy = proxied_store
    head = store.read_head()
    proxy.is_dropping_data = True
    with pytest.raises(StoreUnavailable, match="no answer"):
        store.read_head()
    proxy.is_dropping_data = False
    assert store.read_head() == head
