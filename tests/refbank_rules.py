"""The rules of refbank's validator (validate.R in refbank/refbank-import at b55cb0d)."""

import csv

# A star marks a column that may not be NA.
COLUMNS = {
    "conditions": "condition_id* dataset_id* full_cite* short_cite* group_size* structure* "
    "language*",
    "players": "player_id* age gender",
    "trials": "trial_id condition_id* game_id* room_num* option_set* target* stage_num* "
    "trial_num* rep_num* describer* matchers* exclude exclusion_reason",
    "messages": "trial_id* player_id* role* text* message_number* message_irrelevant time_stamp",
    "choices": "trial_id* choice_id* player_id* time_stamp",
}
INTEGERS = {
    *("condition_id", "player_id", "trial_id", "game_id", "describer", "matchers"),
    *("group_size", "room_num", "stage_num", "trial_num", "rep_num", "message_number"),
}


def broken_rules(folder):
    broken, tables = set(), {}
    for name, columns in COLUMNS.items():
        tables[name] = []
        if not (folder / f"{name}.csv").exists():
            broken.add(f"{name} is missing")
            continue
        with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            reader = csv.DictReader(file)
            tables[name] = [{key: cell.strip() for key, cell in row.items()} for row in reader]
        if sorted(reader.fieldnames) != sorted(columns.replace("*", "").split()):
            broken.add(f"{name} has other columns")
        for row in tables[name]:
            for column, cell in row.items():
                if cell in ("", "NA"):
                    if f"{column}*" in columns.split():
                        broken.add(f"{name}.{column} is NA")
                elif column in INTEGERS and not all(map(str.isdecimal, cell.split(";"))):
                    broken.add(f"{name}.{column} is not an integer")

    trials = tables["trials"]
    for key in (["trial_id"], ["game_id", "room_num", "trial_num"]):
        if len({tuple(row[column] for column in key) for row in trials}) < len(trials):
            broken.add(f"{', '.join(key)} names two trials")
    options = {row["trial_id"]: row["option_set"].split(";") for row in trials}
    for row in tables["choices"]:
        if row["choice_id"] not in [*options.get(row["trial_id"], []), "timed_out"]:
            broken.add("a choice is not an option")
    for table, column, source, key in [
        ("trials", "condition_id", "conditions", "condition_id"),
        ("trials", "describer", "players", "player_id"),
        ("trials", "matchers", "players", "player_id"),
        *((table, "trial_id", "trials", "trial_id") for table in ("messages", "choices")),
        *((table, "player_id", "players", "player_id") for table in ("messages", "choices")),
    ]:
        used = {one for row in tables[table] for one in row[column].split(";")} - {"NA"}
        if not used <= {row[key] for row in tables[source]}:
            broken.add(f"{table}.{column} is not in {source}")
    return broken
