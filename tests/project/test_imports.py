import graphlib

import grimp


def test_modules_have_no_import_cycle():
    """The graph includes imports inside functions and under `TYPE_CHECKING`."""
    graph = grimp.build_graph("netlet", cache_dir=None)
    dependencies = {name: graph.find_modules_directly_imported_by(name) - {name} for name in graph.modules}
    sorted_modules = list(graphlib.TopologicalSorter(dependencies).static_order())  # raises CycleError
    assert sorted_modules.index("netlet.errors") < sorted_modules.index("netlet.cli")
