import pytest

from idr_platform.errors import IdrError
from idr_platform.settings import load_project, load_projects
from idr_platform.store.journal.received import CollectorRepository


def write_config(tmp_path, text):
    (tmp_path / "idr.yaml").write_text(text, encoding="utf-8")
    return tmp_path / "idr.yaml"


def test_load_projects_applies_layers_in_order_and_separates_stores(tmp_path):
    config = write_config(
        tmp_path,
        "guards: {ceiling: 10, max_people: 2}\nbrands: {north: {guards: {ceiling: 20}}, south: }\n"
        "environments: {dev: {guards: {max_people: 3}}}",
    )
    dev, prod = (
        load_projects(config, environment="dev"),
        load_projects(config, overrides=["guards.ceiling=30"]),
    )
    projects = [*dev.values(), *prod.values()]
    assert [(p.settings.guards.ceiling, p.settings.guards.max_people) for p in projects] == [
        (20, 3),
        (10, 3),
        (30, 2),
        (30, 2),
    ]
    assert len({project.directory for project in projects}) == 4


def test_load_project_keeps_yaml_scalars_as_text(tmp_path):
    config = write_config(tmp_path, "sources: {a: {path: a.csv, region: NO, key: 007, snapshot: yes}}")
    source = load_project(config).settings.sources["a"]
    assert (source.region, source.key, source.snapshot) == ("NO", "007", True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_project_accepts_bom_crlf_and_non_breaking_spaces(tmp_path, encoding):
    (tmp_path / "idr.yaml").write_bytes("guards:\r\n\xa0\xa0ceiling:\xa09\r\n".encode(encoding))
    assert load_project(tmp_path / "idr.yaml").settings.guards.ceiling == 9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("guards: {ceilng: 3}", "guards.ceilng: no such setting; did you mean `ceiling`"),
        ("guards: {ceiling: many}", "guards.ceiling: Input should be a valid integer"),
        ("sources: {a: {columns: {emial: E}}}", "sources.a.columns.emial: .* did you mean `email`"),
        ("guards: {blocked: [ana@brisco.org]}", "guards.blocked.0: write `type:value`"),
        ("guards: {}\nguards: {}", "line 2: `guards` is set twice"),
        ("sources:\n\ta: 1", "line 2: .* Indent with spaces"),
        ('sources: {a: {path: "C:\\data"}}', "Write a path with `/`"),
        ("sources: {a: {columns: {email: }}}", "setting:\n  sources.a.columns.email: has no value[^\n]*$"),
        ("sources: {my crm: {}}", "sources.my crm: a name may have only"),
        ("brands: {a: , b: }", "Choose a brand with --brand: a, b"),
        ("brands: {../up: }", "brands has a wrong setting"),
        ("- a", "must hold settings"),
        ("a: " + "[" * 5000, "limit of 20 levels"),
        ("- " * 5000, "limit of 20 levels"),
        ("guards: &loop {blocked: [*loop]}", "limit of 20 levels"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "200,000 values",
        ),
    ],
    ids=range(16),
)
def test_load_project_names_invalid_setting(tmp_path, text, message):
    with pytest.raises(IdrError, match=message):
        load_project(write_config(tmp_path, text))


def test_load_project_adds_collector_source_with_stored_region(tmp_path):
    config = write_config(tmp_path, "sources: {}")
    project = load_project(config)
    assert project.settings.sources == {} and not project.home.exists()

    with CollectorRepository.open(project.directory) as collector:
        collector.enable_collector("GB")

    assert load_project(config).settings.sources["collector"].region == "GB"
    overridden = load_project(config, overrides=["sources.collector.region=FR"])
    assert overridden.settings.sources["collector"].region == "FR"
