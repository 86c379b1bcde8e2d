"""The figures of docs/scaling.md: `python -m bench.scale`, as root, on an idle machine."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
from dbos import DBOSClient
from sqlmodel import Session

from taskcell.core.task import TaskSpec
from taskcell.fleet.database import postgres_engine
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.leases import Host, Leases
from taskcell.fleet.scheduling.queue import Sender, migrate_queue
from taskcell.fleet.scheduling.rounds import note_handed_over, play_round
from taskcell.fleet.tables.runs import HostRow
from taskcell.fleet.workers.sessions import Sessions
from tests.support.buckets import Minio
from tests.support.fleets import running_fleet
from tests.support.postgres import running_postgres
from tests.support.records import database, execute, new_task, result_of
from tests.support.repos import make_repo

RUNS_PER_HOST, QUEUED, FREED = 16, 1000, 10


def median_ms(call, times=9):
    def once():
        began = time.perf_counter()
        call()
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(times))


def records_of(postgres, folder, hosts):
    """The real queries on the rows of a full fleet. No worker runs."""
    with database(folder, postgres.database()) as engine:
        migrate_queue(engine)
        with closing(Sender(engine)) as sender:
            with Session(engine) as db, db.begin():
                for number in range(hosts):
                    db.add(
                        HostRow(id=f"h{number}", isolation="x", max_runs=RUNS_PER_HOST, lease_expires=1e12)
                    )
                    sender.declare(f"h{number}")
            for _ in range(hosts * RUNS_PER_HOST + QUEUED):
                Records(engine).add(new_task())
            execute(engine, "ANALYZE")
            while placed := play_round(engine, 1e6, reap=True):
                note_handed_over(engine, placed)
            execute(engine, "ANALYZE")

            rounds, sends = [], []
            for _ in range(9):
                for run, host in execute(engine, f"SELECT id, host FROM session LIMIT {FREED}"):
                    Sessions(engine, host).finish(result_of(run))
                began = time.perf_counter()
                tickets = play_round(engine, 1e6, reap=True)
                rounds.append(time.perf_counter() - began)
                for ticket in tickets:
                    sender.send(ticket.id, ticket.run, ticket.host)
                note_handed_over(engine, tickets)
                sends.append((time.perf_counter() - began - rounds[-1]) / len(tickets))
        leases, held = Leases(engine, Host("h0", "x", 1), 1e6), set(Sessions(engine, "h0").held())
        queues = DBOSClient(system_database_engine=engine, application_name="taskcell")
        print(
            f"{hosts} hosts: a round {statistics.median(rounds) * 1000:.0f} ms, "
            f"a hand-over {statistics.median(sends) * 1000:.1f} ms, "
            f"a renewal {median_ms(lambda: leases._renew(held)):.1f} ms, "
            f"DBOS's list of queues {median_ms(queues.list_queues):.1f} ms"
        )
        queues.destroy()


def processes(postgres, minio, folder):
    with running_fleet(folder, postgres, minio, apis=1, workers=2, flags=("--runs", "2")) as fleet:
        engine, client = postgres_engine(fleet.database), fleet.client()
        spec = TaskSpec(repo=str(make_repo(folder / "repo")), command="echo new > new", check="true")
        client.wait(client.submit(spec).id)
        began = time.perf_counter()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda own: own.wait(own.submit(spec).id), [fleet.client() for _ in range(40)]))
        print(f"40 tasks in the fast lane: {time.perf_counter() - began:.0f} s")
        [(wait,)] = execute(engine, "SELECT min(started - created) FROM run")
        print(f"shortest time from submission to a run's start: {wait * 1000:.0f} ms")
        for node in (*fleet.apis, fleet.workers[0]):
            process = psutil.Process(node.process.pid)
            connections = [
                each
                for each in process.net_connections()
                if each.raddr and each.raddr.port == engine.url.port
            ]
            print(
                f"idle {node.name}: {process.cpu_percent(20):.1f}% of a core, "
                f"{process.memory_info().rss / 2**20:.0f} MiB, {len(connections)} connections"
            )
        engine.dispose()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, running_postgres(Path(name) / "postgres") as postgres:
        for hosts in (10, 100, 1000):
            records_of(postgres, Path(name), hosts)
        minio = Minio(Path(name))
        minio.start()
        try:
            processes(postgres, minio, Path(name))
        finally:
            minio.stop()
