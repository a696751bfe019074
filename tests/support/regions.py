"""Reads the report's tree of regions."""


def by_path(report):
    """Each node under its names from the top, joined by slashes. A folded node goes by its kind."""
    paths, nodes = {0: ()}, {}
    for node in report["regions"]["tree"]:
        name = f"({node['kind']})" if node["kind"] in ("other_names", "other_paths", "rest") else node["name"]
        paths[node["id"]] = (*paths[node["parent"]], name)
        nodes["/".join(paths[node["id"]])] = node
    return nodes


def column(report, key):
    """By path, where it is not 0. A spread gives its total."""
    values = {path: node[key] for path, node in by_path(report).items()}
    values = {path: value["total_ns"] if isinstance(value, dict) else value for path, value in values.items()}
    return {path: value for path, value in values.items() if value}
