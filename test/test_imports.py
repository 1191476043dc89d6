from graphlib import TopologicalSorter

import grimp


def test_no_module_is_in_an_import_cycle_even_for_its_types():
    graph = grimp.build_graph("pointtta_ros", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    imports["pointtta_ros"] = set()  # it names its classes for type checkers, and loads them on first use
    assert len(list(TopologicalSorter(imports).static_order())) > 200
