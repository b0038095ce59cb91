"""The topic network: voters linked by the topics that predict their correct predictions."""

from itertools import combinations

import numpy as np
import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.arrays import Flags, Floats
from newsjury_ensemble.sampling import sample_indexes
from newsjury_ensemble.scoring.blocks import Blocks
from newsjury_ensemble.scoring.compare import compute_topic_means
from newsjury_ensemble.scoring.inference import ALPHA
from newsjury_ensemble.scoring.metrics import count_confusions
from newsjury_ensemble.scoring.predictions import COMPUTED_KINDS, ScoredPredictions
from newsjury_ensemble.study.base import Section, Standing, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_count, format_list
from newsjury_ensemble.study.sections.slices import select_largest_returns

MIN_PREDICTIONS = 50
MAX_VOTERS = 20
TOP_TOPIC_FRACTION = 0.05
_COMMON_TOPIC_FRACTION = 0.75
_MAX_ROWS = 3000


def compute_importances(topics: Flags, is_correct: Flags, topic_indexes: list[int], seed: int) -> Floats:
    """Return the permutation importance of each of `topic_indexes` for a forest that predicts `is_correct`."""
    from sklearn.ensemble import RandomForestClassifier

    rows = np.random.default_rng(seed).permutation(sample_indexes(len(is_correct), _MAX_ROWS, seed))
    test, train = np.split(rows, [len(rows) * 3 // 10])
    if len(np.unique(is_correct[train])) < 2:
        return np.zeros(len(topic_indexes))
    forest = RandomForestClassifier(100, max_features=min(10, topics.shape[1]), min_samples_leaf=5, random_state=seed)
    forest.fit(topics[train], is_correct[train])
    # Permuting an indicator flips it with known probability, so the expectation takes one prediction per topic.
    test_inputs = np.repeat(topics[test][None], len(topic_indexes) + 1, axis=0)
    test_inputs[np.arange(len(topic_indexes)), :, topic_indexes] ^= True
    probabilities = forest.predict_proba(test_inputs.reshape(-1, topics.shape[1]))[:, 1]
    errors = (probabilities.reshape(len(test_inputs), -1) - is_correct[test]) ** 2
    flags = topics[test][:, topic_indexes].T
    flip_rates = np.abs(flags - flags.mean(axis=1, keepdims=True))
    return np.asarray(((errors[:-1] - errors[-1]) * flip_rates).mean(axis=1))


def find_topic_strengths(
    preds: ScoredPredictions, topics: pd.DataFrame, blocks: Blocks, seed: int, *, significant_only: bool = True
) -> pd.DataFrame:
    """Return each voter's most important `topics`, among those where their accuracy is above their mean.

    `significant_only` requires a significant difference. Otherwise the top 5% are kept, as in the published study.
    """
    # With a few dozen topics the top 5% is one, and ties among a specialist's topics would split their peers.
    top_count, rows = max(round(TOP_TOPIC_FRACTION * topics.shape[1]), 3 if significant_only else 1), []
    for voter, (name, kind) in enumerate(zip(preds.voters, preds.kinds, strict=True)):
        is_correct, stories = preds.is_correct[preds.get_rows(voter)], preds.story_index[preds.get_rows(voter)]
        tests = compute_topic_means(is_correct - is_correct.mean(), stories, topics, blocks)
        tests = tests[((tests["p_adjusted"] <= ALPHA) | (not significant_only)) & (tests["mean"] > 0)]
        if len(tests):
            importances = compute_importances(topics.to_numpy()[stories], is_correct, list(tests.index), seed)
            for index in np.argsort(-importances, kind="stable")[:top_count]:
                rows.append((name, kind, tests["topic"].iloc[index], importances[index], tests["mean"].iloc[index]))
    table = pd.DataFrame(rows, columns=["voter", "kind", "topic", "importance", "accuracy_above_usual"])
    return table[table["importance"] > 0]


def find_communities(strengths: pd.DataFrame) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """Return the voters in `strengths`, with a position and a greedy-modularity community, and the graph's edges."""
    import networkx as nx

    graph = nx.Graph()
    graph.add_nodes_from(strengths["voter"])
    for _, rows in strengths.groupby("topic"):
        for (a, weight_a), (b, weight_b) in combinations(zip(rows["voter"], rows["importance"], strict=True), 2):
            graph.add_edge(a, b, weight=graph.get_edge_data(a, b, {"weight": 0})["weight"] + (weight_a + weight_b) / 2)
    partition = nx.community.greedy_modularity_communities(graph, weight="weight")
    communities = sorted(map(sorted, partition), key=lambda members: (-len(members), members))
    centres, nodes = nx.circular_layout(range(len(communities))), []
    for index, members in enumerate(communities):
        topics = strengths[strengths["voter"].isin(members)].groupby("topic")["importance"].sum().nlargest(3).index
        radius = 1.3 if len(communities) == 1 else min(0.6, 2.2 / len(communities))
        for voter, (x, y) in nx.circular_layout(members, radius, centres[index][::-1]).items():
            nodes.append((voter, index + 1, ", ".join(topics), x, y))
    positions = pd.DataFrame(nodes, columns=["voter", "community", "topics", "x", "y"])
    return positions.merge(strengths[["voter", "kind"]].drop_duplicates("voter")).set_index("voter"), list(graph.edges)


def build_network_section(standing: Standing, top_percent: int | None = None) -> Section:
    """Return the topic network of `standing`, for all stories or for the `top_percent` largest returns."""
    title = f"Who is good at what, {standing.phrase}" + f" (largest {top_percent}% of returns)" * bool(top_percent)
    preds, topics = standing.answers, standing.facets.topics
    if top_percent:
        preds = preds.select_stories(select_largest_returns(preds, top_percent))
    # A constant predictor would appear skilled on the topic where its label is most frequent.
    is_varied = np.count_nonzero(count_confusions(preds).sum(axis=1), axis=1) > 1
    is_usable = (preds.counts >= MIN_PREDICTIONS) & is_varied
    by_count = [voter for voter in np.argsort(-preds.counts, kind="stable") if is_usable[voter]]
    computed = [k for k in by_count if preds.kinds[k] in ("group", "model") or preds.voters[k] == "ew"][:MAX_VOTERS]
    individuals = [k for k in by_count if preds.kinds[k] not in COMPUTED_KINDS][:MAX_VOTERS]
    preds = preds.select_voters([*computed, *individuals])
    if len(preds.voters) < 2 or topics.shape[1] < 2:
        voters = f"two voters with {MIN_PREDICTIONS} varied, scored answers"
        return build_placeholder(title, f"This needs two topics (or texts to learn them from), and {voters}.")
    seed = standing.settings.resample_seed
    strengths, rule = find_topic_strengths(preds, topics, standing.blocks, seed), "clearly more"
    caveat = " No voter shows skill overall, so read these as leads." * (not standing.has_skill)
    if strengths.empty and standing.settings.study == "full":
        preds = preds.select_voters(range(len(computed)))
        strengths, rule = find_topic_strengths(preds, topics, standing.blocks, seed, significant_only=False), "more"
        caveat = " No voter clearly stands out on any topic, so this may well be luck."
    method = (
        f"For each of {len(preds.voters)} voters, a random forest ranks the topics by how well they predict that "
        f"voter's hits on unseen stories. Only topics with {rule} hits than usual are kept."
    )
    method += " Topics were learned from the texts." * standing.facets.has_learned_topics
    topic_counts = strengths["topic"].value_counts()
    if len(topic_counts) and topic_counts.iloc[0] > _COMMON_TOPIC_FRACTION * len(preds.voters):
        strengths = strengths[strengths["topic"] != topic_counts.index[0]]
        method += f" Nearly everyone is good at “{topic_counts.index[0]}”, so it is left out."
    if strengths.empty:
        return {"title": title, "answer": "No voter stands out on any topic.", "method": method}
    nodes, links = find_communities(strengths)
    groups = nodes.reset_index().groupby(["community", "topics"])["voter"].agg(list).droplevel("community")
    phrases = [f"{format_list(members, 3)} on “{names}”" for names, members in groups.items()]
    strengths = strengths.join(nodes["community"], on="voter").sort_values("community")
    plotted = nodes.assign(group=nodes["community"].astype(str) + ": " + nodes["topics"])
    caption = "Voters linked by shared topics. Shape is the community, colour the kind."
    return {
        "title": title,
        "answer": f"{format_count(len(groups), 'community', 'communities')}: "
        f"{'; '.join(phrases[:3])}{'; and more' * (len(phrases) > 3)}.{caveat}",
        "charts": [charts.plot_network(caption, plotted, links)] if links else [],
        "tables": [build_table("Communities and their topics", strengths, folded=bool(links))],
        "method": method + " Communities are found by greedy modularity.",
    }
