// The active model, and the history of trainings.

import { axis, chart, ranking } from "./charts.js";
import { badge, code, empty, fill, html, muted, notice } from "./dom.js";
import { counted, duration, moment, precise } from "./format.js";

const TONES = { promoted: "good", rejected: "warn", held: "warn", failed: "bad", running: "" };
const OURS = { kithrec: "kithrec", distance: "kithrec, by distance alone" };

const ndcg = (value) => value.toFixed(3);
const spoken = (name) => name.replaceAll("_", " ");

export function showModels(models) {
  const { serving, manifest, runs } = models;
  const untrained = () => empty("No model yet. Run ", code("kithrec train"), ".");
  fill("serving", serving ? badge(`Serving ${serving}`, "good") : badge("No model yet", "warn"));
  fill("warnings", warnings(models));
  fill("quality", manifest ? quality(manifest) : untrained());
  fill("curves", manifest ? curves(manifest) : untrained());
  fill("model", manifest ? facts(manifest, models) : untrained());
  fill("next-run", nextRun(models));
  fill("history", runs.length ? history(models) : empty("Nothing has been trained yet."));
}

function warnings({ serving, active, held, runs }) {
  const last = runs.find((run) => run.outcome !== "running");
  return [
    last?.outcome === "failed" && notice(`The last training failed: ${last.cause}`),
    last?.outcome === "rejected" && notice(`The last model was rejected: ${last.cause}`),
    held && notice("A rollback holds the active model. New models go live again after ", code("kithrec models promote"), "."),
    active && active !== serving && notice(`The active model, ${active}, is not serving here: it is still loading, or damaged.`),
  ];
}

function quality({ is_warm_start, quality, inherited_report, gate_result }) {
  if (!is_warm_start) return qualityReport(quality, "NDCG@10 on ratings held out of training");
  const { request_count, candidate_ndcg, active_ndcg, reason } = gate_result;
  const comparison = request_count
    ? `NDCG@10 ${ndcg(candidate_ndcg)} on ${counted(request_count, "request")} for new likes, against ${ndcg(active_ndcg)} for the model before.`
    : `This model has no figure of its own. The quality gate found it ${reason}.`;
  const hasReport = inherited_report?.version && Object.keys(inherited_report.quality).length > 0;
  return [
    html("p", {}, comparison),
    hasReport &&
      qualityReport(inherited_report.quality, ["NDCG@10 of the earlier model ", code(inherited_report.version), ", which this one continues"]),
  ];
}

function qualityReport(quality, caption) {
  const rows = Object.entries(quality).map(([name, value]) => ({
    name: OURS[name] ?? spoken(name),
    value,
    tone: name === "kithrec" ? "ours" : name in OURS ? "part" : "baseline",
  }));
  if (!rows.length) return empty("There were too few ratings to set any aside for measuring.");
  const [best] = rows.filter((row) => row.tone === "baseline").sort((a, b) => b.value - a.value);
  return [
    muted(caption),
    ranking(rows, ndcg),
    best?.value > 0 && html("p", {}, html("b", {}, `${(quality.kithrec / best.value).toFixed(2)}×`), " the best baseline"),
  ];
}

function curves({ epochs }) {
  if (!epochs.length) return empty("This model needed no passes over the data.");
  const epochCounts = {};
  const numbered = epochs.map((epoch) => ({ ...epoch, number: (epochCounts[epoch.stage] = (epochCounts[epoch.stage] ?? 0) + 1) }));
  const points = (measure) =>
    numbered.map((epoch) => ({ value: epoch[measure], run: epoch.stage, label: `in ${epoch.stage}, epoch ${epoch.number}` }));
  const validated = points("ndcg");
  const [peak] = validated.filter((point) => point.value !== null).sort((a, b) => b.value - a.value);
  return [
    chart({ name: "Loss", points: points("loss"), format: precise, tone: "second" }),
    peak && chart({ name: "NDCG@10", points: validated, format: ndcg, fromZero: true, resting: peak }),
    axis("x", "first epoch", "last"),
  ];
}

function facts({ version, created_at, duration_seconds, is_warm_start, preset, seed, counts, rating_scale, hyperparameters }, { now }) {
  const rows = {
    Version: code(version),
    Trained: `${duration(new Date(now) - new Date(created_at))} ago, in ${duration(duration_seconds * 1e3)}`,
    Start: is_warm_start ? "from the model before" : "from nothing",
    Preset: `${preset}, seed ${seed}`,
    Data: `${counted(counts.ratings, "rating")}, ${counted(counts.trust_edges, "trust edge")}`,
    Scale: rating_scale,
    Settings: Object.entries(hyperparameters).map(([name, value]) => `${spoken(name)} ${precise(value)}`).join(", "),
  };
  const given = Object.entries(rows).filter(([, value]) => value);
  return html("dl", { class: "facts" }, given.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function nextRun({ next_run, now, runs }) {
  if (runs[0]?.outcome === "running") return `A training began ${duration(new Date(now) - new Date(runs[0].started_at))} ago.`;
  if (!next_run) return ["No retraining is planned: run ", code("kithrec schedule"), "."];
  const wait = new Date(next_run) - new Date(now);
  if (wait < 0) return badge(`Retraining was due ${duration(-wait)} ago. Is the scheduler running?`, "warn");
  return `Next retraining in ${duration(wait)}, on ${moment(next_run)}`;
}

function history({ runs, serving }) {
  const row = ({ version, started_at, finished_at, outcome, cause, quality }) =>
    html(
      "li",
      {},
      html("span", {}, badge(version === serving ? "serving" : outcome, TONES[outcome])),
      html("span", { title: moment(started_at) }, code(version)),
      html(
        "span",
        { class: "muted" },
        [quality !== null && `NDCG@10 ${ndcg(quality)}`, finished_at && duration(new Date(finished_at) - new Date(started_at))]
          .filter(Boolean)
          .join(" · "),
      ),
      cause && muted(cause),
    );
  return html("ol", { class: "runs scrolls", tabindex: 0, "aria-label": "Trainings, newest first" }, runs.map(row));
}
