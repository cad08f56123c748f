"""Lists the commands: python -m research"""

COMMANDS = {
    "train": "Trains a policy, or with -m a sweep of them",
    "check": "Plays an environment at random, and reports its faults",
    "evaluate": "Scores a run's policy",
    "play": "Shows a run's policy at play, or records it",
    "generate": "Makes levels with a trained generator",
    "design": "Opens a page for editing levels with a generator",
    "playtest": "Tests levels, or any game with a run's policy, and writes a page of findings",
    "export": "Writes a policy for a game engine or another program",
    "tune": "Searches hyperparameters",
    "report": "Compares runs in tables and plots",
    "convert": "Turns an ML-Agents or RL Zoo config into an experiment",
    "sync": "Uploads offline runs to W&B",
    "dashboard": "Makes a W&B workspace for the runs",
}

if __name__ == "__main__":
    print("usage: python -m research.COMMAND [KEY=VALUE ...]\n")
    for name, summary in COMMANDS.items():
        print(f"  {name:<10}  {summary}")
    print("\nEach takes --help. To begin: python -m research.train +experiment=quickstart")
