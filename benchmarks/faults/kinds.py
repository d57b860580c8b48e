"""Every kind of fault, by name."""

from benchmarks.faults import machines, people, restores, slips

KINDS = {
    "kill coordinator": machines.KillCoordinator,
    "kill agent": machines.Kill,
    "cut": machines.Cut,
    "pause": machines.Pause,
    "black hole": machines.BlackHole,
    "coordinator disk": machines.CoordinatorDisk,
    "agent disk": machines.AgentDisk,
    "damaged log": machines.DamagedLog,
    "older ledger": restores.OlderLedger,
    "ledger without wal": restores.LedgerWithoutWal,
    "older folder": restores.OlderFolder,
    "second agent": restores.SecondAgent,
    "second coordinator": restores.SecondCoordinator,
    "empty database": restores.EmptyDatabase,
    "restored after withdrawal": slips.RestoredAfterWithdrawal,
    "invited again": slips.InvitedAgain,
    "interrupted join": slips.InterruptedJoin,
    "spent partner": people.SpentPartner,
    "cancelled study": people.CancelledStudy,
    "expired study": people.ExpiredStudy,
    "withdrawal": people.Withdrawal,
    "odd arguments": people.OddArguments,
    "quit simulation": people.QuitSimulation,
}
