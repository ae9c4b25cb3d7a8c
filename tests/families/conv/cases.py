"""Small problems for shared trees, each at an edge of some kernel."""

from tests.support import make_config, make_problem

# name: (arguments of make_problem, sections of the config)
CASES = {
    "colour": ({"image": (3, 5, 6)}, {"conv": {"grid": 2}, "augment": {"shift": 1}}),
    "wide patch": (
        {"image": (1, 3, 25), "scale": 7, "scores": 1},
        {
            "model": {"depth": 3, "trees": 2},
            "conv": {"patch": (2, 10), "stride": (1, 2), "padding": (1, 3), "grid": (1, 2)},
            "loss": {"objective": "squared"},
        },
    ),
    "fine grid": (
        {"image": (2, 5, 7), "scale": 1, "scores": 35, "rows": 1200},
        {
            "model": {"depth": 1},
            "conv": {"patch": 3, "padding": 0, "grid": (3, 5), "readout_group": 40},
            "search": {"pool_waves": 1},
        },
    ),
    "signal": (
        {"image": (11, 1, 21), "scale": 5, "scores": 2},
        {"conv": {"patch": 3, "grid": 1}, "loss": {"class_weights": [1, 3]}},
    ),
    "deep, long stride": (
        {"image": (1, 2, 26), "scale": 2},
        {
            "model": {"depth": 4, "trees": 2, "max_readout": 127},
            "conv": {"patch": (2, 8), "stride": 9, "padding": 0},
            "loss": {"objective": "errors", "margin": 0},
        },
    ),
    "one pixel": ({"image": (4, 1, 1)}, {"search": {"min_gain": 0.001}}),
}


def case_problem(case, **changes):
    return make_problem(**{"rows": 300, "valid": 40, **CASES[case][0], **changes})


def conv_config(scale=3, seed=0, **sections):
    usual = {
        "model": {"topology": "conv", "trees": 3, "scale": scale},
        "conv": {"readout_group": 7},
        "search": {"wave": 2, "batch": 200, "final_batch": 290, "pool": 300, "batch_sweeps": 1},
    }
    return make_config(
        seed, **{name: usual.get(name, {}) | sections.get(name, {}) for name in usual | sections}
    )


def case_config(case, **changes):
    problem, sections = CASES[case]
    merged = {name: sections.get(name, {}) | changes.get(name, {}) for name in sections | changes}
    return conv_config(problem.get("scale", 3), **merged)
