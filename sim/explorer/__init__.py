"""The live page: a view over `studies.explore`, with no cost logic. Start at `session`.

state       what the URL holds, and each way to change it
controls    each control's name and slider stops
questions   a newcomer's answers as a scenario
catalog     the sources that a URL can name, each parsed once
resolver    the state's workloads, with their settings applied; also `forecast_options`
readouts    what each control shows
update      the stages that one change sets off, in the order that they are shown
headline    the figures that are always in view
panels      the sections below them
rendering   panels as HTML, with their charts drawn in each `chart_worker`
session     one browser tab, in Shiny
exports     the scenario file, the report and the commands
uploads     dropped files
routes      the application, and its guard against other sites
server      runs it on 127.0.0.1, and cleans up
"""
