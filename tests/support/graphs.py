from hypothesis import strategies as st


@st.composite
def plans(draw, most):
    """Any graph without a cycle, listed in any order."""
    names, plan = [f"t{number}" for number in range(draw(st.integers(1, most)))], []
    for place, name in enumerate(names):
        parents = draw(st.lists(st.sampled_from(names[:place]), max_size=3, unique=True)) if place else []
        plan.append({"id": name, "agent": "assistant", "depends_on": parents})
    return draw(st.permutations(plan))
