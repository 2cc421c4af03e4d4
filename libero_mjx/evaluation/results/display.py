"""Results as text, for the terminal and the report alike."""

from typing import Any

from libero_mjx._util.grouping import grouped
from libero_mjx.evaluation.results.records import NOT_FINITE_ACTION
from libero_mjx.evaluation.results.results import Results, study_of
from libero_mjx.evaluation.results.tallies import Rows
from libero_mjx.protocols import stock_suite

# Columns that hold a share, which is shown in per cent.
_SHARES = (
    "rate", "interval", "gap", "coverage", "regression", "rpd", "dubr", "share", "bound", "of_all",
)  # fmt: skip
_ONLY_IF_ANY = ("faults", "errors", "not_run")
_HEADINGS = {"interval": "95% interval", "mcnemar_p": "McNemar p", "rpd": "RPD", "dubr": "DUBR"}
_HEADINGS |= {"with_an_rpd": "With an RPD", "mean_positive_rpd": "Mean positive RPD"}
_PROMPTS = {
    "file_name": "the file's name, with any suffix of LIBERO-Plus (file_name)",
    "bddl": "the file's :language (bddl)",
    "without_suffix": "the file's name, without the suffix of LIBERO-Plus (without_suffix)",
    "manifest": "the manifest's, for LIBERO-PRO",
}


def tables(results: Results) -> dict[str, Rows]:
    suites = [row | {"suite": row["suite"] or "other tasks"} for row in results.suites]
    study = {name.replace("_", " ").capitalize(): rows for name, rows in results.study.items()}
    return {"Tasks": results.tasks, "Suites": suites} | study


def brief_tables(results: Results) -> list[Rows]:
    """What fits a terminal. The report has the rest."""
    if not (study := study_of(results.settings)) or not results.study:
        return [rows for rows in tables(results).values() if rows]
    brief = [results.study.get(name, []) for name in study.in_brief]
    if reasons := grouped(results.study.get("not_run", ()), lambda row: row["not_run_because"]):
        brief.append(
            [{"cases": len(rows), "not_run_because": why} for why, rows in reasons.items()]
        )
    return [
        [{k: v for k, v in row.items() if k not in study.details} for row in rows]
        for rows in brief
        if rows
    ]


def columns(rows: Rows) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row)

    def says_something(name: str) -> bool:
        if name.endswith("_of_all"):
            return any(row.get(name) != row.get(name.removesuffix("_of_all")) for row in rows)
        return name not in _ONLY_IF_ANY or any(row.get(name) for row in rows)

    return list(filter(says_something, names))


def heading(column: str) -> str:
    return _HEADINGS.get(column, column.replace("_", " ").capitalize())


def cell(column: str, value: Any) -> str:
    is_share = column.endswith(_SHARES)
    if value is None:
        return "-"
    if isinstance(value, list | tuple):
        separator = " to " if column.endswith("interval") else ", "
        return separator.join(cell(column, item) for item in value)
    if isinstance(value, float):
        return f"{value:.1%}" if is_share else f"{value:.3g}"
    return str(value)


def conditions(results: Results) -> dict[str, str]:
    """What a score must be quoted with."""
    settings, machine = results.settings, results.machine
    protocol = settings["protocol"]
    limits = sorted(
        {
            protocol["suite_step_limits"].get(stock_suite(r.suite), protocol["step_limit"])
            for r in results.records
        }
    )
    libraries = ("libero_mjx", "jax", "mujoco-mjx", "warp-lang")
    size, queried = protocol["image_size"], protocol.get("actions_per_query")
    on_forks, is_delayed = "forks" in settings, settings.get("delayed_obs")
    prompts = "; ".join(_PROMPTS.get(x, x) for x in str(settings.get("language")).split("/"))
    particulars = {
        "sampled starts": settings.get("sampled"),
        "the env's own, which a policy may have trained on": settings.get("sampled_from"),
        f"varied by {settings.get('randomise')}": settings.get("randomise"),
        "starts from a bundle_root": settings.get("bundles"),
        "prompts from :language": settings.get("language") == "bddl" and not on_forks,
        str(settings.get("control")): settings.get("control"),
        "observations delayed as upstream's": is_delayed,
        "without upstream's delay (--delayed-obs)": not is_delayed and protocol["name"] != "raw",
        "absolute actions": settings.get("absolute"),
        f"{queried} actions a query": queried,
    }
    return {
        "Policy": settings["policy"],
        "Protocol": f"{protocol['name']}: {protocol['settle_steps']} settling steps, "
        f"at most {'/'.join(map(str, limits)) or protocol['step_limit']} steps"
        + "".join(f", {text}" for text, holds in particulars.items() if holds),
        **({"Prompts": prompts} if on_forks else {}),
        "Engine": f"{settings['engine']}, on {machine.get('device')}"
        + (f": {machine['engine_reason']}" if "engine_reason" in machine else ""),
        "Renderer": f"{settings['renderer']}, {size} x {size}, {protocol['image_convention']}"
        if settings["renderer"]
        else "none: the policy gets no pictures",
        "Versions": ", ".join(f"{name} {machine.get(name)}" for name in libraries),
    }


def caveats(results: Results) -> list[str]:
    total, notes = results.total, []
    if results.reused:
        notes.append(describe_reuse(results))
    if len(results.records) < results.planned:
        notes.append(f"Unfinished: {len(results.records)} of {results.planned} episodes have run.")
    if total["faults"]:
        notes.append(f"{total['faults']} episodes faulted in the simulator, and are not scored.")
    for status, count, what in (
        ("error", total["errors"], "got no valid action"),
        ("not_run", total["not_run"], "could not be run"),
    ):
        if count:
            first = next(record for record in results.records if record.status == status)
            notes.append(f"{count} episodes {what}, and are not scored. The first: {first.error}")
    if total["scored"] < results.planned:
        notes.append(
            f"Of all {results.planned} planned episodes, {total['successes']} succeeded: "
            f"{cell('rate', total['rate_of_all'])}."
        )
    if diverged := sum(
        r.error == NOT_FINITE_ACTION and r.success is False for r in results.records
    ):
        notes.append(f"{diverged} episodes failed because the policy gave NaN or infinity.")
    return notes


def describe_reuse(results: Results) -> str:
    note = f"{results.reused} of {results.planned} episodes are reused from an earlier run."
    if results.unchecked:
        listed = ", ".join(results.unchecked[:5]) + " and more" * (len(results.unchecked) > 5)
        note += f" It cannot be checked that these are the same as then: {listed}."
    return note
