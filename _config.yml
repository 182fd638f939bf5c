title: Why Small Networks Stop Learning
author: The ntkbook contributors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", "_build", "dist", "**/.ipynb_checkpoints"]
bibtex_bibfiles: [book/references.bib]

# The one place for the book's address on GitHub. While it is empty, the site has no Colab,
# Binder or repository links.
repository:
  url: ""

execute:  # extensions/execution.py runs the chapters
  timeout: 900
  stderr_output: warn  # which the strict build turns into a failure

parse:
  myst_enable_extensions: [colon_fence, dollarmath]

latex:
  latex_engine: xelatex
  latex_documents:
    targetname: ntkbook.tex

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx_exercise
    - sphinx_proof
    - sphinx-mathjax-offline
  local_extensions:
    execution: extensions
    notebooks: extensions
    laboratory: extensions
    findings: extensions
    equations: extensions
    typography: extensions
    links: extensions
    search: extensions
    publishing: extensions
    pdf: extensions
  recursive_update: true
  config:
    book_description: >-
      An executable book on why small ReLU networks stop at a non-zero training error, and how
      well they generalize. It reproduces two papers, with proofs, code and exercises.
    chapters_run_alone:  # nearly all of their time is in sweeps, which can use every core
      - book/generalization/learning-curves
      - book/overparameterization/zhou-training
    nb_eval_name_regex: ".+"
    nb_merge_streams: true
    nb_render_markdown_format: myst
    autodoc_member_order: bysource
    autodoc_typehints: none
    napoleon_use_ivar: true
    strip_signature_backslash: true  # or `width_` loses its underscore
    napoleon_attr_annotations: false
    default_role: literal
    copybutton_prompt_text: '>>> |\.\.\. '  # an example is copied without its prompts and output
    copybutton_prompt_is_regexp: true
    exercise_style: solution_follow_exercise
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    math_numfig: true
    numfig_secnum_depth: 1
    math_eqref_format: "({number})"
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    templates_path: [book/_templates]
    html_logo: book/_static/logo.svg
    html_favicon: book/_static/logo.svg
    html_context:
      default_mode: auto  # or the theme logs an error on a first visit
    html_sidebars:
      "**": [navbar-logo.html, search-button-field.html, sbt-sidebar-nav.html, index-link.html]
    html_theme_options:
      logo:
        text: Why Small Networks Stop Learning
        alt_text: ""
      navbar_persistent: []  # or there are two search boxes, and the phone menu stays shut
    latex_additional_files: [extensions/bbm.sty, extensions/ntkbook.sty]
    latex_domain_indices: false
    latex_elements:
      papersize: a4paper
      pointsize: 10pt
      preamble: '\usepackage{ntkbook}'
      figure_align: H
      extraclassoptions: openany
      fvset: '\fvset{fontsize=\footnotesize}'
