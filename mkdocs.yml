site_name: parl-apps
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site also opens from its files
exclude_docs: /tooling/
hooks: [docs/tooling/hooks.py]
extra_css: [site.css]
theme:
  name: readthedocs
  highlightjs: false  # it would come from a CDN
  navigation_depth: 2
  sticky_navigation: false
markdown_extensions:
  - codehilite: {guess_lang: false, noclasses: true}
  - toc: {permalink: "#"}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - install.md
      - glossary.md
  - Train:
      - runs.md
      - settings.md
      - qmix.md
      - ppo.md
      - dqn-and-ddpg.md
      - messages.md
      - any-map.md
      - offline.md
      - own-method.md
      - cluster.md
  - Choose a game:
      - battles.md
      - opponents.md
      - games.md
      - real-games.md
  - Judge a policy:
      - viewer.md
      - report.md
      - attacks.md
      - certify.md
      - certify-actions.md
  - Work with other code:
      - python.md
      - other-frameworks.md
      - migrating.md
      - trust.md
  - Reference:
      - reference/commands.md
      - reference/qmix.md
      - reference/ppo.md
      - reference/dqn.md
      - reference/ddpg.md
      - reference/api.md
      - formats.md
  - Background:
      - results.md
      - fidelity.md
      - certification-proofs.md
      - architecture.md
      - Contributing: repository/CONTRIBUTING.md
      - Changelog: repository/CHANGELOG.md
