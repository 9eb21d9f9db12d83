"""An orchestrator hands contracts to a fleet of workers, one of which dies in mid-review.

Start `memhold serve`, then run `python fleet.py`. It adds its own agents and folder, and retires
the agents at the end.
"""

import multiprocessing
import os
import secrets

from memhold import Memory, NotOwner

CONTRACTS = {
    "acme": "Acme supplies paper. The term is 3 years. Ohio law governs.",
    "borealis": "Borealis hosts the archive. The term is 1 year. Utah law governs.",
    "cobalt": "Cobalt audits the books. The term is 2 years. Iowa law governs.",
    "dunlin": "Dunlin ships the parcels. The term is 5 years. Maine law governs.",
}


def review(contract: str) -> list[str]:
    """Where a real worker would ask a model."""
    return [f"- {sentence.rstrip('.')}" for sentence in contract.split(". ")[1:]]


def work(memory: Memory, folder: str) -> None:
    while claim := memory.next_claim(folder, ttl=2, max_hold=600):
        # The lease renews itself, and leaving the block marks the work done.
        with claim:
            if claim.path.endswith("cobalt.md") and claim.work.attempt == 1:
                os._exit(1)  # Its lease runs out, and another worker gets the contract.
            for fact in review(memory.get(claim.path).content):
                memory.append(claim.path, fact, section="Facts")


def main() -> None:
    run = f"review-{secrets.token_hex(3)}"
    folder = f"{run}/"
    operator = Memory()
    boss = Memory(token=operator.add_agent(f"{run}-boss", grants={folder: "manage"}), session=run)
    paths = [boss.create(f"{folder}{name}.md", text).path for name, text in CONTRACTS.items()]
    boss.offer(paths)

    fleet = {}
    for name in (f"{run}-worker-{number}" for number in (1, 2, 3)):
        token = boss.add_agent(name, grants={folder: "write"}, scratchpad=False)
        fleet[name] = Memory(token=token, session=run)
    spawn = multiprocessing.get_context("spawn")
    workers = [spawn.Process(target=work, args=(memory, folder)) for memory in fleet.values()]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    for item in boss.work(folder):
        print(f"{item.path.removeprefix(folder)}: {item.state} on attempt {item.attempt}")

    # Finished pages are the orchestrator's, so a worker's afterthought waits for its review.
    try:
        next(iter(fleet.values())).append(paths[0], "- It renews by itself", or_propose=True)
    except NotOwner as refusal:
        print(f"refused with {refusal.reason}, and kept as a proposal")
    for proposal in boss.proposals(folder):
        boss.accept(proposal.id)
    print(boss.get(paths[0]).content)

    for name in fleet:
        boss.retire_agent(name, to=f"{run}-boss")
    operator.retire_agent(f"{run}-boss", to=operator.status().agent.name)


if __name__ == "__main__":
    main()
