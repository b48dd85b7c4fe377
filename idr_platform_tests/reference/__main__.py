from idr_platform_tests.reference.pages import PAGES

for path, render in PAGES.items():
    path.parent.mkdir(exist_ok=True)
    path.write_text(render(), encoding="utf-8")
    print(f"Wrote {path}")
